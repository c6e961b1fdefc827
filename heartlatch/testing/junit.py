"""The results of scenarios as JUnit XML, which CI services show."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from heartlatch.access.names import printable
from heartlatch.testing.scenario import StepResult


class JunitReport:
    """It has a suite for each scenario, and a case for each step that expects something."""

    def __init__(self) -> None:
        self._root = Element("testsuites")

    def add(self, scenario: str, results: Sequence[StepResult], error: str | None, seconds: float) -> None:
        """Add a scenario's results, and the `error` that kept it from running to its end, if there was one."""
        name = printable(scenario)
        suite = SubElement(self._root, "testsuite", name=name, time=f"{seconds:.3f}")
        for result in (result for result in results if result.checked):
            case = SubElement(
                suite, "testcase", classname=name, name=printable(f"step {result.number}: {result.name}")
            )
            if failure := result.failure:
                SubElement(case, "failure", message=printable(failure.summary)).text = printable(str(failure))
        if error:
            case = SubElement(suite, "testcase", classname=name, name="the scenario")
            SubElement(case, "error", message=printable(error))
        for element in (suite, self._root):
            for total, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
                element.set(total, str(len(element.findall(f".//{tag}"))))

    def write(self, file: Path) -> None:
        """Write the report, and make its folder if that is missing."""
        file.parent.mkdir(parents=True, exist_ok=True)
        indent(self._root)
        ElementTree(self._root).write(file, "utf-8", xml_declaration=True)
