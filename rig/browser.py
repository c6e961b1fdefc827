"""Using the console's page as an operator does, and checking that everyone can."""

from pathlib import Path

from rig.console import OPERATOR, PASSWORD

AXE = Path(__file__).parents[1] / "build/axe/node_modules/axe-core/axe.min.js"
DESKTOP = {"width": 1280, "height": 720}
PHONE = {"width": 360, "height": 740}

_VIOLATIONS = """async () => (await axe.run({ resultTypes: ["violations"], preload: false })).violations
    .flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`))"""
# A link within a sentence is exempt, as in WCAG's rule on the size of targets.
_SMALL_TARGETS = """() =>
    [...document.querySelectorAll("button, .button, a:not(p a, .notice a), input, select, summary")]
    .filter((one) => one.checkVisibility())
    .map((one) => (["checkbox", "radio"].includes(one.type) && one.closest("label")) || one)
    .filter((one) => { const box = one.getBoundingClientRect(); return Math.min(box.width, box.height) < 43.5 })
    .map((one) => one.outerHTML)"""


def log_in(page, name=OPERATOR, password=PASSWORD):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(password)
    page.keyboard.press("Enter")


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def open_section(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()


def check_page(page):
    """Fail unless the page passes axe-core as it stands, fits a desktop and a phone, and suits a finger."""
    if not page.evaluate("'axe' in window"):
        assert AXE.exists(), "axe-core is not installed: run `make test`."
        page.evaluate(AXE.read_text())
    assert not (found := page.evaluate(_VIOLATIONS)), found
    size = page.viewport_size
    for screen in (DESKTOP, PHONE):
        page.set_viewport_size(screen)
        assert page.evaluate("document.documentElement.scrollWidth") <= screen["width"], (
            "the page is too wide"
        )
    assert not (found := page.evaluate(_SMALL_TARGETS)), found
    page.set_viewport_size(size)
