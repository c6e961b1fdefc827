// Line icons on a 24-unit grid.

const SVG = "http://www.w3.org/2000/svg";
const BODY = "M7 11h10a2 2 0 0 1 2 2v6a2 2 0 0 1-2 2H7a2 2 0 0 1-2-2v-6a2 2 0 0 1 2-2z";
const HEAD = "M13 8a3.5 3.5 0 1 1-7 0 3.5 3.5 0 0 1 7 0zM3 20a6.5 5.5 0 0 1 13 0";
const PATHS = {
  door: "M3 21h18M6 21V5a2 2 0 0 1 2-2h8a2 2 0 0 1 2 2v16M14.5 12v1",
  people: `${HEAD}M16 4.7a3.5 3.5 0 0 1 0 6.6M18 15.3a6 5.5 0 0 1 3.5 4.7`,
  enrol: `${HEAD}M19 7v6M16 10h6`,
  audit: "M7 3h10a2 2 0 0 1 2 2v14a2 2 0 0 1-2 2H7a2 2 0 0 1-2-2V5a2 2 0 0 1 2-2zM9 8h6M9 12h6M9 16h3",
  locked: `${BODY}M8 11V7a4 4 0 0 1 8 0v4`,
  unlocked: `${BODY}M8 11V7a4 4 0 0 1 7.8-1.3`,
  shield: "M12 3l8 3v6c0 4.5-3.3 7.8-8 9-4.7-1.2-8-4.5-8-9V6zM9 12h6",
  pulse: "M2 12h5l3-8 4 16 3-8h5",
  check: "M5 12.5l4.5 4.5L19 7.5",
  cross: "M7 7l10 10M17 7L7 17",
  alarm: "M12 4l9.5 16h-19zM12 10v4M12 17v.1",
  info: "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0zM12 11v5M12 8v.1",
  edit: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  download: "M12 4v11M7.5 11l4.5 4.5 4.5-4.5M5 20h14",
  unknown: "M9 9a3 3 0 1 1 4.5 2.6c-1 .6-1.5 1.2-1.5 2.4M12 17.5v.1",
  key: "M11 15.5a4 4 0 1 1-8 0 4 4 0 0 1 8 0zM10 12.5L19.5 3M16 6.5l3 3",
  chart: "M4 4v16h16M8 15l4-5 3 3 5-7",
  account: "M15.5 8a3.5 3.5 0 1 1-7 0 3.5 3.5 0 0 1 7 0zM5 20a7 5.5 0 0 1 14 0z",
  card: "M5 5h14a2 2 0 0 1 2 2v10a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2V7a2 2 0 0 1 2-2zM7 15h4M7 11h2",
  plus: "M12 5v14M5 12h14",
  upload: "M12 15V4M7.5 8.5L12 4l4.5 4.5M5 20h14",
  leave: "M10 4H6a2 2 0 0 0-2 2v12a2 2 0 0 0 2 2h4M15 8l4 4-4 4M19 12H9",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS(SVG, tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.classList.add("icon");
  path.setAttribute("d", PATHS[name]);
  svg.append(path);
  return svg;
}
