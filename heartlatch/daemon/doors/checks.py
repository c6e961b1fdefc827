"""What `doctor` finds out about the doors' GPIO lines and about the badges that their panels are to get."""

from collections.abc import Collection, Iterator, Mapping

from heartlatch.access.names import EVERYONE, fold
from heartlatch.access.people import Person
from heartlatch.daemon.config import Config, DoorSettings
from heartlatch.daemon.findings import Finding
from heartlatch.drivers.door.gpio import GpioRelay, GpioSwitch, check_line
from heartlatch.drivers.door.osdp import OsdpOutput
from heartlatch.errors import HeartlatchError
from heartlatch.extras import require

_NAMES = 5  # that one finding lists


def check_lines(config: Config) -> Iterator[Finding]:
    """Whether each GPIO line exists and can be had. None is requested, so no relay moves."""
    for name, door in config.doors.items():
        for device in (*door.devices, door.emergency):
            if isinstance(device, GpioRelay | GpioSwitch):
                try:
                    require("gpio", "gpiod")
                    check_line(device.line)
                except HeartlatchError as error:
                    yield Finding(f"door {name}", "problem", str(error))
                else:
                    yield Finding(f"door {name}", "ok", f"The GPIO line {device.line} can be used.")


def check_badges(
    config: Config, people: Mapping[str, Person], shared: Collection[str] | None
) -> Iterator[Finding]:
    """Whether each panel can be given the badges of those whom its door allows. `shared` is that note's value."""
    if without := [people[id_] for id_ in shared or () if id_ in people and not people[id_].badges]:
        yield Finding(
            "people",
            "warning",
            f"The upgrade took a badge that several people had in different spellings from {_names(without)}. "
            "Give each their own with `heartlatch people set NAME --badge NUMBER`.",
        )
    for name, door in config.doors.items():
        for panel in door.outputs:
            if isinstance(panel, OsdpOutput):
                yield _check_widths(f"door {name}", door, panel, people.values())


def _check_widths(check: str, door: DoorSettings, panel: OsdpOutput, people: Collection[Person]) -> Finding:
    allowed = {fold(entry.who) for entry in door.allow}
    unfit = [
        person
        for person in people
        if not person.suspended
        and not allowed.isdisjoint(map(fold, (EVERYONE, person.name, *person.groups)))
        and (not all(map(panel.fits, person.badges)) if person.badges else door.mode != "verify")
    ]
    if not unfit:
        return Finding(check, "ok", f"Every badge that it admits fits Wiegand {panel.bits}.")
    widest = panel.model_copy(update={"bits": 34})
    too_narrow = all(person.badges and all(map(widest.fits, person.badges)) for person in unfit)
    wider = ", or set bits = 34 here and at the panel" if too_narrow else ""
    return Finding(
        check,
        "problem",
        f"The panel on {panel.serial} takes Wiegand {panel.bits}, so it would not open for {_names(unfit)}. "
        f"Give them only decimal badge numbers below {2 ** (panel.bits - 2)}{wider}.",
    )


def _names(people: Collection[Person]) -> str:
    names = sorted(person.name for person in people)
    return ", ".join(names[:_NAMES]) + (f" and {len(names) - _NAMES} more" if names[_NAMES:] else "")
