// Making elements. Children are nodes or text, never markup.

/** `h("a.button", { href, onclick }, "text")`. Attributes and children that are false or missing are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (present(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, rest);
}

/** Give an element new children. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(present));
  return element;
}

/** Change an element's text only if it differs, so that a screen reader does not repeat it. */
export function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

const present = (value) => value !== false && value !== null && value !== undefined;

/** A `draw` that does nothing if its values are the same as last time, so that focus and clicks are not lost. */
export function whenChanged(draw) {
  let drawn;
  return (...values) => {
    if (drawn !== (drawn = JSON.stringify(values))) draw(...values);
  };
}
