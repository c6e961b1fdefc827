"""What came of each action in a test, and the expectations that can be held against it."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple, Self

from heartlatch.access.events import EventMessage, EventType, Payload
from heartlatch.access.messages import DoorState, Prompt
from heartlatch.drivers.recordings import Recording
from heartlatch.errors import ConfigError
from heartlatch.settings import unknown_key

if TYPE_CHECKING:
    from heartlatch.testing.site import SiteUnderTest

SHOWN_STEPS = 12  # before a failure; a week of steps would hide it

_SHOWN_KEYS = ("event_type", "reason", "person", "claim", "detail")

type Fields = Mapping[str, object]


class ExpectationError(AssertionError):
    """Something else happened than a test expected. The text goes on with the latest steps."""

    def __init__(self, summary: str, step: Step) -> None:
        super().__init__(f"{summary}\n\n{story(step.site.steps[: step.number])}")
        self.summary, self.step = summary, step


class Happening(NamedTuple):
    """An event, a new prompt, or the name of an output that was pulsed."""

    time: datetime
    door: str
    what: Payload | Prompt | str

    def __str__(self) -> str:
        if isinstance(self.what, dict):
            return f"{self.door}: event {_outcome([self.what])}"
        return f"{self.door}: {'prompt' if isinstance(self.what, Prompt) else 'unlock through'} {self.what}"


@dataclass(slots=True, eq=False, repr=False)
class Step:
    """One action, and all that happened from then until the next one."""

    site: SiteUnderTest
    number: int  # from 1
    text: str
    began: datetime
    door: str | None = None
    recording: Recording | None = None  # that was played
    happenings: list[Happening] = field(default_factory=list)
    before: list[Happening] = field(default_factory=list)  # while a scenario's step waited for its time
    later: list[Happening] = field(default_factory=list)  # under other steps, until its touch was answered

    def __repr__(self) -> str:
        return f"<Step {self.text}: {_outcome(self.events)}>"

    @property
    def events(self) -> list[Payload]:
        """The events of its door, or of every door if it has none, as a subscriber gets them."""
        return self._events_in([*self.before, *self.happenings, *self.later])

    @property
    def decision(self) -> Payload | None:
        """The first grant or deny since its action began, or else the first event."""
        events = self._events_in([*self.happenings, *self.later])
        decisions = [one for one in events if one["event_type"] in {EventType.GRANT, EventType.DENY}]
        return next(iter(decisions + events), None)

    def expect(self, **fields: object) -> Self:
        """Fail unless its decision has these fields. None stands for a field that is null or absent."""
        __tracebackhide__ = True
        check_keys(fields, EventMessage)
        if not self.site.eventually(lambda: self.decision is not None and _has(self.decision, fields)):
            got = [self.decision] if self.decision else []
            raise ExpectationError(
                f"Expected {_written(fields) or 'an event'}, but got {_outcome(got, fields)}.", self
            )
        return self

    def expect_events(self, *events: Fields) -> Self:
        """Fail unless it has just these events, in this order. Without arguments, it must have none."""
        __tracebackhide__ = True
        for fields in events:
            check_keys(fields, EventMessage)
        if not self.site.eventually(
            lambda: len(self.events) == len(events) and all(map(_has, self.events, events, strict=False))
        ):
            wanted = "; then ".join(map(_written, events)) or "no event"
            raise ExpectationError(f"Expected {wanted}, but got {_outcome(self.events)}.", self)
        return self

    def expect_state(self, **fields: object) -> Self:
        """Fail unless its door's state now has these fields."""
        __tracebackhide__ = True
        check_keys(fields, DoorState)
        door = self.site.door(self.door)
        if isinstance(alarms := fields.get("alarms"), list):
            fields["alarms"] = sorted(alarms, key=str)
        if not self.site.eventually(lambda: _has(door.state, fields)):
            raise ExpectationError(
                f"Expected {_written(fields)}, but the door has {_written(door.state)}.", self
            )
        return self

    def _events_in(self, happenings: Sequence[Happening]) -> list[Payload]:
        return [what for _, door, what in happenings if isinstance(what, dict) and self.door in {None, door}]


def check_keys(fields: Fields, kind: type) -> None:
    """Refuse a misspelt key, which could otherwise pass for one that is absent."""
    for key in fields.keys() - kind.__annotations__:
        raise ConfigError(unknown_key(key, kind.__annotations__))


def story(steps: Sequence[Step]) -> str:
    """Tell the latest steps, with what came of each, in the site's local time."""
    lines = [f"({len(steps) - SHOWN_STEPS} earlier steps are left out)"] if len(steps) > SHOWN_STEPS else []
    for step in steps[-SHOWN_STEPS:]:
        door = f"{step.door}: " if step.door else ""
        lines.append(f"{step.began:%a %Y-%m-%d %H:%M:%S %Z}  {door}{step.text}")
        lines += [
            f"    {one.time.timestamp() - step.began.timestamp():+7.1f} s  {one}" for one in step.happenings
        ]
    return "\n".join(lines)


def _has(actual: Fields, wanted: Fields) -> bool:
    return all(actual.get(key) == value for key, value in wanted.items())


def _written(fields: Fields) -> str:
    return " ".join(
        f"{key}={json.dumps(value, ensure_ascii=False, default=str)}" for key, value in fields.items()
    )


def _outcome(events: Sequence[Payload], also: Collection[str] = ()) -> str:
    """Write the main fields of some events, and `also` those that were asked about."""
    keys = dict.fromkeys([*_SHOWN_KEYS, *also])
    shown = ({key: one.get(key) for key in keys if key in also or one.get(key)} for one in events)
    return "; then ".join(map(_written, shown)) or "no event"
