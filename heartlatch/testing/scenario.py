"""Scenarios: people, steps and expectations in a TOML file, for testing without Python."""

import glob
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import cache, partial
from itertools import batched
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from heartlatch.access.events import EventMessage
from heartlatch.access.messages import DoorState
from heartlatch.access.validity import Limit
from heartlatch.drivers.recordings import Recording, read
from heartlatch.errors import ConfigError, HeartlatchError
from heartlatch.settings import File, Settings, read_toml
from heartlatch.simulator.synthetic import SyntheticPerson
from heartlatch.testing.site import MAX_TOUCH_S, SYNTHETIC_TOUCH_S, DoorUnderTest, SiteUnderTest
from heartlatch.testing.steps import ExpectationError, Step, check_keys
from heartlatch.testing.virtual import VirtualSite

MAX_WAIT_S = 10 * 366 * 86400
_STEP_S = 60.0  # more than an ordinary step takes
_PREPARED_STEPS = 50


def _fields_of(kind: type | None = None) -> AfterValidator:
    """TOML has no null, so empty text stands for it."""

    def checked(fields: dict[str, Any]) -> dict[str, Any]:
        if not fields:
            raise ValueError("give at least one key")
        try:
            if kind:
                check_keys(fields, kind)
        except ConfigError as error:
            raise ValueError(error) from None
        return {key: None if value == "" else value for key, value in fields.items()}

    return AfterValidator(checked)


def _signal(value: object) -> object:
    if isinstance(value, str):
        return {"recording": value}
    return {"synthetic": value} if isinstance(value, int) else value


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


_Seed = Annotated[int, Field(ge=0, strict=True)]
_Badge = Annotated[str, Field(coerce_numbers_to_str=True)]


class Signal(Settings):
    """A recording or a synthetic person. Text alone is a `recording`, and a number alone is `synthetic`."""

    recording: str | None = None  # a path, or the name of one of the scenario's synthetic people
    rate: float | None = Field(None, gt=0)
    channel: str | int | None = None
    start: float = Field(0, ge=0, le=1e7)
    seconds: float | None = Field(None, gt=0, le=MAX_TOUCH_S)
    synthetic: _Seed | None = None
    visit: _Seed | None = None  # the same visit twice is a replay

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.recording is None) == (self.synthetic is None):
            raise ValueError("give either recording or synthetic")
        own = {"synthetic", "visit"} if self.recording is None else {"recording", "rate", "channel", "start"}
        for key in self.model_fields_set - own - {"seconds"}:
            raise ValueError(
                f"{key} does not go with {'synthetic' if self.recording is None else 'a recording'}"
            )
        return self


_Signal = Annotated[Signal, BeforeValidator(_signal)]


class ScenarioPerson(Settings):
    """A `[people.<name>]` table."""

    enroll: Annotated[list[_Signal], BeforeValidator(_as_list)] = Field(default_factory=list)
    synthetic: _Seed | None = None
    badge: _Badge | None = None
    badges: tuple[_Badge, ...] = ()
    pin: str | None = None
    pin_until: Limit | None = None
    groups: tuple[str, ...] = ()
    suspended: StrictBool = False
    valid_from: Limit | None = None
    valid_until: Limit | None = None

    @model_validator(mode="after")
    def _one_heart(self) -> Self:
        if (self.enroll and self.synthetic is not None) or any(not one.recording for one in self.enroll):
            raise ValueError("give either enroll, with recordings, or synthetic")
        return self


class ScenarioStep(Settings):
    """A `[[steps]]` table. Its actions are done in the order of these keys."""

    name: str | None = None
    at: Annotated[datetime, BeforeValidator(str)] | None = None
    after: float | None = Field(None, ge=0, le=MAX_WAIT_S)  # seconds
    door: str | None = None
    change: dict[str, Annotated[dict[str, Any], _fields_of()]] = Field(default_factory=dict)
    erase: str | None = None
    lost_badge: _Badge | None = None
    clear_lockout: str | None = None
    lockdown: StrictBool | None = None
    hold_until: Annotated[datetime, BeforeValidator(str)] | Literal[""] | None = None
    emergency: StrictBool | None = None
    plugged_in: StrictBool | None = None
    badge: _Badge | None = None
    touch: _Signal | None = None
    pin: str | None = None
    exit_button: Literal[True] | None = None
    unlock: Literal[True] | None = None
    open: StrictBool | None = None
    expect: Annotated[dict[str, Any], _fields_of(EventMessage)] | None = None
    expect_events: list[Annotated[dict[str, Any], _fields_of(EventMessage)]] | None = None
    expect_state: Annotated[dict[str, Any], _fields_of(DoorState)] | None = None

    @property
    def checks(self) -> bool:
        """Whether it expects anything."""
        return any(one is not None for one in (self.expect, self.expect_events, self.expect_state))

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if self.at and self.after is not None:
            raise ValueError("give either at or after")
        idle = self.model_fields_set <= {"name", "door", "expect", "expect_events", "expect_state"}
        if idle and (self.expect or self.expect_events is not None):
            raise ValueError("it neither waits nor does anything, so it can have no event")
        return self


class _File(Settings):
    config: File
    people: dict[str, ScenarioPerson] = Field(default_factory=dict)
    steps: list[Any]  # each is checked apart, so that an error can count the steps from 1


class StepResult(NamedTuple):
    """How one step of a scenario went."""

    number: int  # from 1
    name: str
    step: Step
    checked: bool  # whether it expected anything
    failure: ExpectationError | None


class Scenario:
    """A scenario file, read and checked. Its paths start from its own folder."""

    def __init__(self, file: str | PathLike[str]) -> None:
        self.file = Path(file)
        table = read_toml(self.file)
        with self._errors_in("the file"):
            parsed = _File.parse(table, self.file.parent)
        self.config, self.people, self.steps = parsed.config, parsed.people, list[ScenarioStep]()
        for number, step in enumerate(parsed.steps, 1):
            with self._errors_in(f"step {number}"):
                self.steps.append(ScenarioStep.parse(step))
        if not any(step.checks for step in self.steps):
            raise ConfigError(f"{self.file}: no step has an expect, so the scenario could never fail.")
        self._read = cache(self._read_signal)

    def run(self, site: SiteUnderTest | None = None) -> None:
        """Run the steps, on a virtual site unless another is given, and raise at the first that fails."""
        __tracebackhide__ = True
        for result in self.results(site):
            if result.failure:
                raise result.failure

    def results(self, site: SiteUnderTest | None = None) -> Iterator[StepResult]:
        """Run all the steps, and give the result of each."""
        if site is None:
            with self._errors_in("config"):
                own = VirtualSite(self.config)
            with own:
                yield from self.results(own)
            return
        for name, person in self.people.items():
            with self._errors_in(f"people.{name}"):
                site.add(name, **person.model_dump(exclude_unset=True, exclude={"enroll", "synthetic"}))
                if person.enroll or person.synthetic is not None:
                    site.enroll(name, *map(self._read, person.enroll), synthetic=person.synthetic)
        self._set_the_clock(site)
        began = site.now  # of the step before
        for number, planned, recording in self._with_recordings(site):
            with self._errors_in(f"step {number}"):
                waited, began = _wait(site, planned, began), site.now
                step = _joined(waited, list(self._act(site, planned, recording)), planned.door)
                failure = _failure(step, planned)
            yield StepResult(number, planned.name or step.text, step, planned.checks, failure)

    def _with_recordings(self, site: SiteUnderTest) -> Iterator[tuple[int, ScenarioStep, Recording | None]]:
        """Give each step with its number and its touch. The site gets to prepare many touches at a time."""
        for steps in batched(enumerate(self.steps, 1), _PREPARED_STEPS, strict=False):
            recordings, signals = {}, []
            for number, planned in steps:
                with suppress(HeartlatchError):  # which comes again when it is that step's turn
                    if planned.touch:
                        door = site.door(planned.door)
                        recordings[number] = self._recording(site, planned.touch, door.sensor.rate)
                        signals.append(door.sensed(recordings[number]))
            site.prepare(signals)
            yield from ((number, planned, recordings.get(number)) for number, planned in steps)

    def _set_the_clock(self, site: SiteUnderTest) -> None:
        """Start before the first time that is stated, so that the steps up to it do not depend on today's date."""
        lead = 0.0
        for number, planned in enumerate(self.steps, 1):
            if planned.at:
                with self._errors_in(f"step {number}"):
                    site.go_to(site.moment_of(planned.at) - timedelta(seconds=lead))
                return
            lead += (planned.after or 0) + _STEP_S

    def _act(self, site: SiteUnderTest, planned: ScenarioStep, recording: Recording | None) -> Iterator[Step]:
        door = partial(site.door, planned.door)
        if planned.door:
            door()
        for name, fields in planned.change.items():
            yield site.change(name, **fields)
        in_order: dict[str, Callable[[], Step]] = {
            "erase": lambda: site.erase(planned.erase or ""),
            "lost_badge": lambda: site.report_lost(planned.lost_badge or ""),
            "clear_lockout": lambda: site.clear_lockout(planned.clear_lockout or ""),
            "lockdown": lambda: site.lockdown(planned.door, on=bool(planned.lockdown)),
            "hold_until": lambda: site.hold_open(planned.door, planned.hold_until or None),
            "emergency": lambda: door().emergency(on=bool(planned.emergency)),
            "plugged_in": lambda: door().plug_in() if planned.plugged_in else door().unplug(),
            "touch" if planned.touch else "badge": lambda: self._present(site, door(), planned, recording),
            "pin": lambda: door().pin(planned.pin or ""),
            "exit_button": lambda: door().press_exit(),
            "unlock": lambda: door().unlock(),
            "open": lambda: door().open() if planned.open else door().close(),
        }
        yield from (action() for key, action in in_order.items() if key in planned.model_fields_set)

    def _present(
        self, site: SiteUnderTest, door: DoorUnderTest, planned: ScenarioStep, recording: Recording | None
    ) -> Step:
        """Someone who goes on to open the door lets go of the sensor as soon as they are answered."""
        if not (signal := planned.touch):
            return door.badge(planned.badge or "")
        return door.touch(
            recording or self._recording(site, signal, door.sensor.rate),
            badge=planned.badge,
            until_answered=bool(planned.open),
            label=signal.recording or f"synthetic person {signal.synthetic}",
        )

    def _recording(self, site: SiteUnderTest, signal: Signal, rate: float) -> Recording:
        named = self.people.get(signal.recording or "")
        if (
            named
            and named.synthetic is None
            and not list(self.file.parent.glob(f"{glob.escape(signal.recording or '')}*"))
        ):
            raise ConfigError(
                f"{signal.recording} is not a synthetic person. Give the path of a recording of them."
            )
        if (seed := named.synthetic if named else signal.synthetic) is None:
            return self._read(signal)
        if signal.visit is None:
            return site.recording(seed, signal.seconds, rate)
        return SyntheticPerson(seed).record(signal.seconds or SYNTHETIC_TOUCH_S, rate, signal.visit)

    def _read_signal(self, signal: Signal) -> Recording:
        whole = read(self.file.parent / (signal.recording or ""), signal.rate, signal.channel)
        if signal.start >= whole.seconds:
            raise ConfigError(f"{signal.recording} is only {whole.seconds:g} s long. Give an earlier start.")
        return whole.excerpt(signal.start, signal.seconds)

    @contextmanager
    def _errors_in(self, place: str) -> Iterator[None]:
        try:
            yield
        except HeartlatchError as error:
            raise ConfigError(f"{self.file}, {place}: {error}") from error


def _wait(site: SiteUnderTest, planned: ScenarioStep, last_began: datetime) -> Step:
    """A step whose time has come during the step before, or only just, begins at once."""
    if planned.at:
        at, now = site.moment_of(planned.at), site.moment_of(site.now)
        if not min(last_began, now - timedelta(seconds=_STEP_S)) <= at <= now:
            return site.go_to(planned.at)
    elif planned.after:
        return site.wait(planned.after)
    return Step(site, len(site.steps), "no action", site.now)


def _joined(waited: Step, actions: list[Step], door: str | None) -> Step:
    """Return the wait and the actions of one step of a scenario as a single step."""
    steps = actions or [waited]
    return Step(
        waited.site,
        steps[-1].number,
        ", ".join(step.text for step in steps),
        steps[0].began,
        door or steps[-1].door,
        next((step.recording for step in steps if step.recording), None),
        [happening for step in steps for happening in step.happenings],
        before=waited.happenings if actions else [],
    )


def _failure(step: Step, planned: ScenarioStep) -> ExpectationError | None:
    try:
        if planned.expect is not None:
            step.expect(**planned.expect)
        if planned.expect_events is not None:
            step.expect_events(*planned.expect_events)
        if planned.expect_state is not None:
            step.expect_state(**planned.expect_state)
    except ExpectationError as failure:
        return failure
    return None
