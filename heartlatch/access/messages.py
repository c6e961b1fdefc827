"""What a door is told, and what it asks for in return. `Door.handle` takes one input and returns its actions.

Four kinds of action get an answer, which comes back as another input:

    MatchRequest    ->  MatchResult     the matcher's verdict on some frames
    HistoryRequest  ->  HistoryResult   the beats that a person has been heard to make
    Record          ->  Recorded        whether an event has reached the audit trail
    Unlock, Relock  ->  OutputResult    one from each of the door's outputs
"""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum, auto
from typing import Literal, TypedDict

from heartlatch.access.attempts import Decision
from heartlatch.access.events import Alarm, Event, Reason, Timestamp, documented, timestamp
from heartlatch.access.replay import Trace
from heartlatch.ecg.frames import Frame
from heartlatch.ecg.tracker import TrackerEvent
from heartlatch.models.matcher import MatchRequest, Verdict

# Actions


@dataclass(frozen=True, slots=True, eq=False)
class HistoryRequest:
    """Fetch every beat that an attempt of so many frames for this person could be a replay of."""

    person_id: str
    frames: int


@dataclass(frozen=True, slots=True)
class PrefetchHistory:
    """This person has shown their badge, so their history will be wanted soon."""

    person_id: str


@dataclass(frozen=True, slots=True)
class CreditFrames:
    """Remember these frames as this person's. If they are `fresh`, the history is known to lack them."""

    person_id: str
    frames: tuple[Frame, ...]
    fresh: bool


@dataclass(frozen=True, slots=True)
class Decided:
    """An attempt has ended with this event, which may have changed the counts of failures."""

    event: Event
    decision: Decision


@dataclass(frozen=True, slots=True)
class Record:
    """Write an event to the audit trail. `issued` is the tick from which a permit's deadline counts."""

    event: Event
    issued: float


@dataclass(frozen=True, slots=True)
class RecordLater:
    """The audit trail has failed. Announce this event now, and write it when that is possible again."""

    event: Event


@documented
class UnlockMessage(TypedDict):
    """The command for a remote lock, which must ignore one that it has seen before or that has expired."""

    id: str
    """The id of the event that permits it. While a door is held open, each command has a new one."""
    seconds: float
    """For how long to open. The lock closes again on its own timer."""
    expires: Timestamp
    """The time after which it must not be obeyed."""


@dataclass(frozen=True, slots=True)
class Unlock:
    """Open the door. Past its deadline this command must be dropped, never delivered."""

    id: str  # of the event that permits it
    door: str
    seconds: float
    expires: datetime
    deadline: float  # the same moment as a tick
    person: str | None = None  # their name; None for an exit request or an operator's unlock
    badge: str | None = None
    holding: bool = False  # it is one of the many that keep a door held open

    def payload(self) -> UnlockMessage:
        """The command as a remote lock receives it."""
        return {"id": self.id, "seconds": self.seconds, "expires": timestamp(self.expires)}


@dataclass(frozen=True, slots=True)
class Relock:
    """Lock the door again."""


@dataclass(frozen=True, slots=True)
class RequestHold:
    """The first person of the door's `hold_open` hours has come in. The hold begins once it is in the rules."""

    until: datetime


class Prompt(StrEnum):
    """What the person at the door is told."""

    BADGE = auto()
    PIN = auto()
    TOUCH = auto()
    HOLD_STILL = auto()
    GRANTED = auto()
    DENIED = auto()
    OPEN = auto()
    LOCKED_OUT = auto()
    LOCKDOWN = auto()


@documented
class DoorState(TypedDict):
    """What an LED, a display or a dashboard should show."""

    prompt: Prompt
    """What the person at the door is told."""
    lock: Literal["locked", "unlocked"]
    """What the lock was last told."""
    open: bool | None
    """Whether the door stands open. It is null without a door contact."""
    held_until: Timestamp | None
    """Until when it is held unlocked, if it is."""
    lockdown: bool
    """Whether an operator has shut the door."""
    alarms: list[Alarm | str]
    """The alarms that are raised, in alphabetical order."""


@dataclass(frozen=True, slots=True)
class Show:
    """The door's state has changed."""

    state: DoorState


@dataclass(frozen=True, slots=True)
class Learn:
    """Offer the first frames of a touch, which a badge has confirmed, as a new enrolment."""

    person_id: str
    frames: list[Frame]


Action = (
    MatchRequest | HistoryRequest | PrefetchHistory | CreditFrames | Decided | Record | RecordLater | Unlock | Relock
    | RequestHold | Show | Learn
)  # fmt: skip

# Inputs from the sensor and the badge readers, which a door takes strictly in order. `at` is in seconds of signal.


@dataclass(frozen=True, slots=True)
class SignalTime:
    """The signal has reached this time with no beat. It is needed only when the open attempt has run out."""

    at: float


@dataclass(frozen=True, slots=True)
class Gap:
    """Samples were lost."""

    at: float


@dataclass(frozen=True, slots=True)
class Badge:
    """Someone has shown a badge or keyed in its number, perhaps while already `touching` the sensor."""

    text: str
    at: float
    touching: bool
    keypad: bool = False  # it comes from a reader that may have keys, so it may be a PIN instead


@dataclass(frozen=True, slots=True)
class Pin:
    """Someone has keyed in a PIN."""

    text: str = field(repr=False)


OrderedInput = TrackerEvent | SignalTime | Gap | Badge | Pin

# Answers to actions


@dataclass(frozen=True, slots=True)
class MatchResult:
    """The matcher's verdict, or None if it wants another beat or has `failed`."""

    request: MatchRequest
    verdict: Verdict | None
    failed: bool = False


@dataclass(frozen=True, slots=True)
class HistoryResult:
    """The beats that were asked for, or None if they cannot be read."""

    request: HistoryRequest
    seen: Trace | None


@dataclass(frozen=True, slots=True)
class Recorded:
    """An event is durable, unless there is a `failure`."""

    record: Record
    failure: str | None = None


@dataclass(frozen=True, slots=True)
class OutputResult:
    """One output has carried out a command, unless there is a `failure`. Its `receipt` goes on record."""

    output: str
    command: Unlock | Relock
    receipt: str | None = None
    failure: str | None = None


# Other inputs, which a door takes at once


@dataclass(frozen=True, slots=True)
class Tick:
    """Time has passed, or the rules may have changed."""


@dataclass(frozen=True, slots=True)
class Abort:
    """Deny the open attempt or the waiting badge, and drop queued inputs. `Reason.STOPPING` also locks for good."""

    reason: Reason


@dataclass(frozen=True, slots=True)
class ExitButton:
    """The exit button's reading. One that is not `live` may be old, and opens nothing."""

    pressed: bool
    live: bool = True


@dataclass(frozen=True, slots=True)
class DoorContact:
    """The door contact's reading."""

    is_open: bool


@dataclass(frozen=True, slots=True)
class OperatorUnlock:
    """An operator asked, at the tick `asked`, for the door to be opened."""

    actor: str
    asked: float


@dataclass(frozen=True, slots=True)
class Emergency:
    """Whether a hard-wired release, such as a fire alarm's, has freed the lock."""

    active: bool


@dataclass(frozen=True, slots=True)
class Fault:
    """One of the door's parts has failed, which raises the alarm `<part>_failed`. With no `detail`, it works again."""

    part: str
    detail: str | None


@dataclass(frozen=True, slots=True)
class Acknowledge:
    """An operator has seen the alarm for a lost badge."""


@dataclass(frozen=True, slots=True)
class ClearLockout:
    """An operator ends the door's own lockout."""


LatchInput = (
    Recorded | OutputResult | ExitButton | DoorContact | OperatorUnlock | Emergency | Fault | Acknowledge
)
Input = OrderedInput | MatchResult | HistoryResult | Tick | Abort | ClearLockout | LatchInput
