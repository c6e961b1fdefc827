"""The types of the API's answers, as the OpenAPI document gives them."""

from typing import Any, Literal, NotRequired, TypedDict

from heartlatch.access.conclusions import Conclusion
from heartlatch.access.events import Alarm, EventMessage, Timestamp
from heartlatch.access.messages import DoorState
from heartlatch.access.people import Consent, Entry
from heartlatch.access.rules import Mode
from heartlatch.access.validity import Limit
from heartlatch.actors import Role
from heartlatch.daemon.doors.sensor import SensorState
from heartlatch.ecg.quality import Flaw

type Shapes = list[list[float]]
"""Beats of 220 numbers each."""


class Refusal(TypedDict):
    """Why a call failed. It may add a plainer `problem`, its `field`, or the parameter that would overrule it."""

    error: str
    field: NotRequired[str]
    problem: NotRequired[str]
    needs: NotRequired[Literal["confirm", "force"]]


class NamedDoor(DoorState):
    """A door and its state.

    It `admits` nobody while the store or the audit trail has failed. If it is `locked_out`, it takes no touch
    without a badge. While any of its outputs has failed, the lock may not be as it was told.
    """

    door: str
    mode: Mode
    sensor: str
    admits: bool
    locked_out: bool
    failed_outputs: list[str]
    alarm_labels: list[str]


class NamedSensor(SensorState):
    """A sensor, its health, whom it is lent to, and the seconds of signal that it has heard."""

    sensor: str
    lent: dict[Literal["for", "person"], str] | None
    heard: NotRequired[float]


class HostAlarms(TypedDict):
    """The host's alarms, each with what to do about it."""

    alarms: dict[Alarm, str]


class Health(HostAlarms):
    """Whether each part works, and the revision of the store that the doors decide by."""

    status: Literal["ok", "degraded", "failing"]
    version: str
    revision: NotRequired[str]
    store: bool
    audit: bool
    clock: bool
    broker: bool
    site: bool
    sensors: bool


class Lockdowns(TypedDict):
    """The doors in lockdown, where * is every door."""

    lockdowns: list[str]


class Ticket(TypedDict):
    """A ticket, and for how long it is good."""

    ticket: str
    seconds: float


class News(TypedDict, total=False):
    """The time, the parts that have changed, and any new events. `recorded` changes as the audit trail grows."""

    time: Timestamp
    host: str | None
    timezone: str
    health: Health
    recorded: list[Any]
    locked_out: list[dict[Literal["id", "name"], str]]
    doors: list[NamedDoor]
    sensors: list[NamedSensor]
    lockdowns: list[str]
    version: str
    revision: str
    events: list[EventMessage]


class FoundBeat(TypedDict):
    """A beat, in seconds of signal."""

    peak: float
    rr: float
    flaw: Flaw | None


class LiveSignal(TypedDict):
    """A sensor's new samples, which end at `at` seconds of signal, and the beats found in them."""

    rate: float
    at: float
    samples: list[float | None]
    beats: list[FoundBeat]
    connected: bool
    contact: bool
    flaw: Flaw | None
    advice: str | None
    attempt: dict[Literal["seconds", "of", "beats"], float] | None


class _SharedFields(TypedDict, total=False):
    name: str
    employee_number: str | None
    badge: str | None
    badges: list[str]
    lost_badges: list[str]
    groups: list[str]
    suspended: bool
    valid_from: Limit | None
    valid_until: Limit | None
    pin_until: Limit | None
    consent: str | None


class PersonFields(_SharedFields, total=False):
    """The fields of a person that can be changed. Null clears one, and `badge` replaces all their badges."""

    pin: str | None


class Profile(_SharedFields):
    """A person, with every field and with no biometric data. `badge` is the first of their badges."""

    id: str
    status: NotRequired[Literal["active", "suspended", "clock", "not_yet_valid", "expired", "not_enrolled"]]
    pin: bool
    locked_out: NotRequired[bool]
    pin_valid: NotRequired[bool]
    new_pin: NotRequired[str]
    consents: list[Consent]
    enrolments: list[Entry]
    warnings: NotRequired[list[str]]


class NewBadge(TypedDict):
    """The number of a badge that nobody has."""

    badge: str


class Rotated(TypedDict):
    """The file that has the new key."""

    key_file: str


class PeoplePage(TypedDict):
    """Some people, the parameters for the next page, and how many are enrolled."""

    people: list[Profile]
    next: dict[Literal["offset"], int] | None
    enrolled: int


class OftenDenied(TypedDict):
    """Someone who should enrol again."""

    id: str
    name: str
    denied: int
    attempts: int
    since: Timestamp


class Erased(TypedDict):
    """Who was erased."""

    name: str
    erased: bool


class Dropped(TypedDict):
    """How many enrolments were dropped."""

    name: str
    dropped: int


class Dossier(TypedDict):
    """All that is kept of a person."""

    person: Profile
    heartbeats: list[dict[str, Any]]
    replay_traces: list[list[list[float]]]
    events: list[EventMessage]


class Explanation(TypedDict):
    """An attempt's score and beats, beside the references of the person whom it was compared with."""

    score: float | None
    threshold: float | None
    compared_with: str | None
    shapes: Shapes
    references: Shapes


class TrialResult(Explanation):
    """How a door would have judged a touch."""

    recognised: bool
    conclusion: Conclusion | None
    mistaken_for: str | None
    reason: Literal["match", "no_match", "poor_signal"]
    detail: str | None
    beats: int
    seconds: float


class EnrolmentResult(TypedDict):
    """How an enrolment went."""

    person: str
    person_id: str
    beats: int
    unlike_earlier: bool
    advice: list[str]
    lookalikes: list[str]
    shapes: NotRequired[Shapes]
    references: NotRequired[Shapes]


class RecordingResult(TypedDict):
    """The sensor that was recorded, and its rate."""

    sensor: str
    rate: float


class SittingSoFar(TypedDict, total=False):
    """How far a sitting has come. A recording gives its new `samples` and its `seconds` only."""

    seconds: float
    of: float
    beats: int
    contact: bool
    advice: str | None
    fitting: bool
    shapes: Shapes
    samples: list[float | None]


class ProgressLine(TypedDict):
    """Every line but the last."""

    progress: SittingSoFar


class LoggedIn(TypedDict):
    """Who is logged in, and the calls that they may make, such as "GET /api/doors"."""

    name: str | None
    may: NotRequired[list[str]]
    role: NotRequired[Role]
