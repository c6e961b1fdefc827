"""What a test can do at a site and at its doors, whether the site is virtual or live."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Self

from heartlatch.access.events import Payload
from heartlatch.access.messages import DoorState, Prompt
from heartlatch.access.people import Listing, Person
from heartlatch.access.playback import TrackedRecording, enrol_on, track_recording
from heartlatch.daemon.config import Config
from heartlatch.drivers.recordings import Recording, read
from heartlatch.errors import ConfigError
from heartlatch.models.enrolment import ADVISED_S
from heartlatch.simulator.sensors import as_sensed
from heartlatch.simulator.synthetic import SyntheticPerson
from heartlatch.store.allow_lists import Approval
from heartlatch.store.records import Records
from heartlatch.testing.steps import Happening, Step

ACTOR = "test"
SYNTHETIC_TOUCH_S, MAX_TOUCH_S = 8.0, 3600
_FIRST_VISIT = 1000  # of a synthetic person at a door, so that the low numbers are free for a test's own use
_CONFIRMED = Approval(confirmed=True)

type Source = Recording | str | PathLike[str]
"""A recording, or the path of one from the configuration's folder."""

type Visitor = Source | SyntheticPerson | int
"""A source, or a synthetic person: by their seed, or by the name under which they were enrolled."""


@dataclass(slots=True)
class Pulse:
    """One unlock at one output."""

    start: datetime
    seconds: float


class SiteUnderTest(ABC):
    """The doors of one configuration, and people of its own. The configuration's store and devices are not used."""

    doors: Mapping[str, DoorUnderTest]
    _records: Records

    def __init__(self, config: str | PathLike[str]) -> None:
        self.file = Path(config)
        self.config = Config.load(self.file, read_keys=False)
        self.steps: list[Step] = []
        self._stack = ExitStack()
        self._synthetic: dict[str, SyntheticPerson] = {}
        self._files: dict[str | PathLike[str], Recording] = {}
        self._enrolled: dict[str, datetime] = {}  # when each person, by id, last got an enrolment
        self._visits = count(_FIRST_VISIT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    @abstractmethod
    def now(self) -> datetime:
        """The site's local time."""

    @property
    def events(self) -> list[Payload]:
        """The events of all doors so far, as a subscriber gets them."""
        return [one.what for step in self.steps for one in step.happenings if isinstance(one.what, dict)]

    def door(self, name: str | None = None) -> DoorUnderTest:
        """Return a door by its id, which can be left out if there is only one."""
        if name is None and len(self.doors) == 1:
            return next(iter(self.doors.values()))
        if name is None or name not in self.doors:
            problem = "Say which door" if name is None else f"There is no door {name!r}"
            raise ConfigError(f"{problem}. {self.file} has: {', '.join(self.doors) or 'none'}.")
        return self.doors[name]

    def enroll(
        self, name: str, *recordings: Source, synthetic: int | None = None, **profile: object
    ) -> Person:
        """Enrol someone on the recordings of one sitting, or as the synthetic person with this seed.

        The `profile` may have any field that `change` takes, but for a `pin`.
        """
        if bool(recordings) == (synthetic is not None):
            raise ConfigError(f"Enrol {name} either on recordings or as a synthetic person.")
        person = Person.parse({"name": name, **_with_badge_as_text(profile)})
        if synthetic is None:
            sittings = [track_recording(one.samples, one.rate) for one in map(self.recording, recordings)]
        else:
            self._synthetic[name], sittings = _synthetic_person(synthetic), [_synthetic_sitting(synthetic)]
        enrolment, heard = enrol_on(sittings, "file"), [one.frames for one in sittings]
        flawed = [frame for one in sittings for frame in one.flawed]
        self.begin(f"enrol {name}")
        with self._changing():
            people = self._records.own_people
            person = people.enrol(
                person, enrolment, ACTOR, heard=heard, flawed=flawed, approval=_CONFIRMED
            ).person
        self._enrolled[person.id] = self.now
        return person

    def add(self, name: str, **profile: object) -> Person:
        """Add someone who has no heartbeat enrolled. The `profile` may have any field that `change` takes."""
        self.begin(f"add {name}")
        with self._changing():
            return self._records.own_people.add(
                {"name": name, **_with_badge_as_text(profile)}, ACTOR, _CONFIRMED
            ).person

    def person(self, name: str) -> Listing:
        """Return a person and their enrolments."""
        return self._records.own_people.get(name)

    def change(self, name: str, /, **fields: object) -> Step:
        """Change some fields of a person. None clears one."""
        shown = (key if key == "pin" else f"{key}={value}" for key, value in fields.items())
        step = self.begin(f"change {name}: {', '.join(shown)}")
        with self._changing():
            self._records.own_people.change(name, _with_badge_as_text(fields), ACTOR, _CONFIRMED)
        return step

    def report_lost(self, badge: str | int) -> Step:
        """Report a badge lost."""
        people, step = self._records.own_people, self.begin(f"report badge {badge} lost")
        holders = [one.person for one in people.search(str(badge)) if _is_holder(one.person, str(badge))]
        if not holders:
            raise ConfigError(f"Nobody has the badge {badge}.")
        with self._changing():
            people.set_badge(holders[0].id, str(badge), "lost", ACTOR)
        return step

    def clear_lockout(self, name: str) -> Step:
        """Let a person's badges be tried again."""
        step = self.begin(f"clear the lockout of {name}")
        with self._changing():
            self._records.own_people.clear_lockout(name, ACTOR)
        return step

    def hold_open(self, door: str | None, until: datetime | str | None) -> Step:
        """Keep a door unlocked until a time, or with None end its hold."""
        name, holds = self.door(door).name, self._records.holds
        step = self.begin(f"hold open until {until}" if until else "end the hold", name)
        with self._changing():
            if until:
                holds.start(name, self.moment_of(until), ACTOR, self.now)
            else:
                holds.release(name, ACTOR, self.now)
        return step

    def erase(self, name: str) -> Step:
        """Erase a person."""
        step = self.begin(f"erase {name}")
        with self._changing():
            self._records.own_people.erase(name, ACTOR, _CONFIRMED)
        return step

    def lockdown(self, door: str | None = None, *, on: bool = True) -> Step:
        """Start or end the lockdown of a door, or of all of them."""
        step = self.begin("lockdown" if on else "end of lockdown", door and self.door(door).name)
        with self._changing():
            self._records.switch_lockdown(door or "*", ACTOR, on=on)
        return step

    def wait(self, seconds: float = 0, **longer: float) -> Step:
        """Let time pass. It also takes `minutes`, `hours`, `days` and `weeks`."""
        if (length := timedelta(seconds=seconds, **longer)) < timedelta():
            raise ConfigError("Time cannot go back.")
        step = self.begin(f"wait {length}")
        self.pass_time(length.total_seconds())
        return step

    def recording(self, visitor: Visitor, seconds: float | None = None, rate: float = 250.0) -> Recording:
        """Return the signal of a visitor. A synthetic person gives a new one each time, at this rate."""
        if seconds is not None and not 0 < seconds <= MAX_TOUCH_S:
            raise ConfigError(f"A touch lasts more than 0 s, and at most {MAX_TOUCH_S} s.")
        heart = _synthetic_person(visitor) if isinstance(visitor, int) else visitor
        heart = self._synthetic.get(heart, heart) if isinstance(heart, str) else heart
        if isinstance(heart, SyntheticPerson):
            return heart.record(seconds or SYNTHETIC_TOUCH_S, rate, next(self._visits))
        if not isinstance(heart, Recording):
            if heart not in self._files:
                self._files[heart] = read(self.file.parent / heart)
            heart = self._files[heart]
        return heart.excerpt(0, seconds) if seconds else heart

    def moment_of(self, when: datetime | str) -> datetime:
        """Return a time in UTC. One that the site's clocks skip or repeat needs an offset."""
        try:
            moment = datetime.fromisoformat(when) if isinstance(when, str) else when
        except ValueError:
            raise ConfigError(f'{when!r} is not a time. Write it like "2027-03-01 09:00".') from None
        if not 2000 <= moment.year < 9000:
            raise ConfigError(f"{when} is out of range. Give a year from 2000 to 8999.")
        if moment.tzinfo:
            return moment.astimezone(UTC)
        earlier, later = (moment.replace(tzinfo=self.config.timezone, fold=n).timestamp() for n in (0, 1))
        if earlier != later:
            raise ConfigError(
                f"The site's clocks {'repeat' if earlier < later else 'skip'} {moment}, as daylight saving "
                f"{'ends' if earlier < later else 'begins'}. Give the time with its offset, such as +01:00."
            )
        return datetime.fromtimestamp(earlier, UTC)

    def begin(self, text: str, door: str | None = None) -> Step:
        """Start a new step, to which whatever happens from now on belongs."""
        self.steps.append(step := Step(self, len(self.steps) + 1, text, self.now, door))
        return step

    def prepare(self, signals: Sequence[Recording]) -> None:  # noqa: B027
        """Take note of what the sensors are about to be given, in case that makes the touches quicker."""

    @abstractmethod
    def go_to(self, when: datetime | str) -> Step:
        """Let time pass until a moment, which is in the site's local time unless it has an offset."""

    @abstractmethod
    def pass_time(self, seconds: float) -> None:
        """Let time pass within the present step."""

    @abstractmethod
    def eventually(self, condition: Callable[[], bool]) -> bool:
        """Whether a condition holds, once whatever is on its way has arrived."""

    @abstractmethod
    def _changing(self) -> AbstractContextManager[None]:
        """Make a change to the records, which is in force at every door afterwards."""


class DoorUnderTest(ABC):
    """One door and its sensor. Each action returns a step, which holds what came of it."""

    state: DoorState

    def __init__(self, site: SiteUnderTest, name: str) -> None:
        self.name, self.settings, self._site = name, site.config.doors[name], site
        self.sensor = site.config.sensors[self.settings.sensor]
        self.events: list[Payload] = []
        self.prompts: list[Prompt] = []
        self.pulses: dict[str, list[Pulse]] = {}  # by output
        self.plugged_in = True
        self._held: Step | None = None  # the latest `hold`

    def badge(self, number: str | int) -> Step:
        """Show a badge."""
        self._require(self.settings.mode != "identify", "takes no badge, since its mode is identify")
        step = self._site.begin(f"badge {number}", self.name)
        self._show_badge(str(number))
        return step

    def pin(self, digits: str, *, badge: str | int | None = None) -> Step:
        """Show a badge if there is one, and key in a PIN."""
        self._require(self.settings.pin, "takes no PIN")
        step = self._site.begin("", self.name) if badge is None else self.badge(badge)
        step.text = ", ".join(filter(None, [step.text, "a PIN"]))
        self._key_in(digits)
        return step

    def hold(self, visitor: Visitor, *, badge: str | int | None = None, seconds: float | None = None) -> Step:
        """Begin a touch, which goes on while the test does other things. It ends with its signal or `let_go`."""
        self._held = self._begin_touch(visitor, badge, seconds, _described(visitor), real_time=True)
        return self._held

    def touch(
        self,
        visitor: Visitor,
        *,
        badge: str | int | None = None,
        seconds: float | None = None,
        until_answered: bool = False,
        label: str = "",
    ) -> Step:
        """Show a badge if there is one, touch the sensor for the whole signal or `until_answered`, and let go."""
        step = self._begin_touch(visitor, badge, seconds, label or _described(visitor), real_time=False)
        self._finish_touch(lambda: until_answered and step.decision is not None)
        self._release()
        if badge is not None:  # which is answered in any case, if only when its time has run out
            self._await_answer(lambda: step.decision is not None)
        return step

    def let_go(self) -> Step:
        """End the touch that `hold` began."""
        step = self._site.begin("let go", self.name)
        self._release()
        return step

    def unplug(self) -> Step:
        """Unplug the sensor. It hears nothing until it is plugged in again."""
        step, self.plugged_in = self._site.begin("unplug the sensor", self.name), False
        self._release()
        return step

    def plug_in(self) -> Step:
        """Plug the sensor in again."""
        self.plugged_in = True
        return self._site.begin("plug the sensor in", self.name)

    def press_exit(self) -> Step:
        """Press the exit button and release it."""
        self._require(self.settings.has("exit_button"), "has no exit_button")
        step = self._site.begin("press the exit button", self.name)
        self._press_exit()
        return step

    def open(self) -> Step:
        """Open the door, whether it is unlocked or not."""
        return self._move("open the door", is_open=True)

    def close(self) -> Step:
        """Close the door."""
        return self._move("close the door", is_open=False)

    def emergency(self, *, on: bool = True) -> Step:
        """Switch the door's emergency input on or off."""
        self._require(self.settings.emergency, "has no emergency input")
        step = self._site.begin(f"emergency input {'on' if on else 'off'}", self.name)
        self._set_emergency(active=on)
        return step

    def unlock(self) -> Step:
        """Unlock the door as an operator."""
        step = self._site.begin("unlock by an operator", self.name)
        self._unlock()
        return step

    def sensed(self, recording: Recording) -> Recording:
        """Return a recording as this door's sensor gives it."""
        return _at_sensor(recording, self.sensor.rate, self.sensor.codec().limits)

    def _begin_touch(
        self, visitor: Visitor, badge: str | int | None, seconds: float | None, label: str, *, real_time: bool
    ) -> Step:
        recording = self._site.recording(visitor, seconds, self.sensor.rate)
        self._release()
        self._held = None
        step = self._site.begin("", self.name) if badge is None else self.badge(badge)
        step.text, step.recording = ", ".join(filter(None, [step.text, f"touch by {label}"])), recording
        if self.plugged_in:
            self._start_touch(self.sensed(recording), real_time=real_time)
        return step

    def _move(self, text: str, *, is_open: bool) -> Step:
        self._require(self.settings.has("contact"), "has no contact, so it cannot tell whether it is open")
        step = self._site.begin(text, self.name)
        self._set_contact(is_open=is_open)
        return step

    def _require(self, present: object, problem: str) -> None:
        if not present:
            raise ConfigError(f"The door {self.name} of {self._site.file} {problem}.")

    def _note_event(self, event: Payload) -> None:
        self._note(event)
        self.events.append(event)

    def _note_state(self, state: DoorState) -> None:
        if self.prompts[-1:] != [prompt := Prompt(state["prompt"])]:
            self._note(prompt)
            self.prompts.append(prompt)
        self.state = state

    def _note_pulse(self, output: str, seconds: float) -> None:
        self._note(output)
        self.pulses[output].append(Pulse(self._site.now, seconds))

    def _note(self, what: Payload | Prompt | str) -> None:
        happening, held = Happening(self._site.now, self.name, what), self._held
        if self._site.steps:
            self._site.steps[-1].happenings.append(happening)
        if held and held is not self._site.steps[-1] and not held.decision:
            held.later.append(happening)

    @abstractmethod
    def _show_badge(self, text: str) -> None: ...

    @abstractmethod
    def _start_touch(self, signal: Recording, *, real_time: bool) -> None:
        """Begin to play a signal. Unless it must be in `real_time`, it may be played faster."""

    @abstractmethod
    def _finish_touch(self, enough: Callable[[], bool]) -> None:
        """Let time pass until the signal has ended, or it is `enough`."""

    @abstractmethod
    def _release(self) -> None:
        """End the touch, if there is one."""

    @abstractmethod
    def _await_answer(self, answered: Callable[[], bool]) -> None: ...

    @abstractmethod
    def _key_in(self, pin: str) -> None: ...

    @abstractmethod
    def _set_emergency(self, *, active: bool) -> None: ...

    @abstractmethod
    def _press_exit(self) -> None: ...

    @abstractmethod
    def _set_contact(self, *, is_open: bool) -> None: ...

    @abstractmethod
    def _unlock(self) -> None: ...


def _is_holder(person: Person, badge: str) -> bool:
    return Person.parse({"name": person.name, "badge": badge}).numbers[0] in person.numbers


def _synthetic_person(seed: int) -> SyntheticPerson:
    if seed < 0:
        raise ConfigError("The seed of a synthetic person is a number from 0 up.")
    return SyntheticPerson(seed)


@cache
def _synthetic_sitting(seed: int) -> TrackedRecording:
    """The same sitting as `enroll --synthetic` makes."""
    recording = SyntheticPerson(seed).record(ADVISED_S)
    return track_recording(recording.samples, recording.rate)


@lru_cache(maxsize=256)
def _at_sensor(recording: Recording, rate: float, limits: tuple[int, int] | None) -> Recording:
    samples, _ = as_sensed(recording, rate, limits)
    return Recording(samples.round() if limits else samples, rate)


def _described(visitor: Visitor) -> str:
    match visitor:
        case int(seed) | SyntheticPerson(seed):
            return f"synthetic person {seed}"
        case Recording():
            return f"a recording of {visitor.seconds:.0f} s"
        case _:
            return str(visitor)


def _with_badge_as_text(fields: Mapping[str, object]) -> dict[str, object]:
    return {
        key: str(value) if key == "badge" and type(value) is int else value for key, value in fields.items()
    }
