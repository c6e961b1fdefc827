"""What a denial comes to for an operator, and what to do about it, as far as its event can tell.

While the beats of the touch are at hand, `diagnosis.py` can say more about a heartbeat.
"""

from collections.abc import Callable, Sequence
from enum import StrEnum, auto
from typing import Literal, NamedTuple, TypedDict

from heartlatch.access.events import Payload, Reason, documented
from heartlatch.ecg.quality import Flaw

type Page = Literal["enrol", "person", "people", "access", "door", "audit"]
type Names = Callable[[str], str | None]
"""Gives the name that goes with an id, or None if that person has been erased."""


class Cause(StrEnum):
    """What lies behind a denial."""

    SOMEONE_ELSE = auto()
    JUST_SHORT = auto()
    POOR_GRIP = auto()
    TOO_ALIKE = auto()
    UNFINISHED = auto()  # the badge or the touch was missing
    RULE = auto()
    FAULT = auto()
    UNKNOWN = auto()


@documented
class Concerned(TypedDict):
    """A person whom a conclusion is about."""

    id: str
    name: str


@documented
class Conclusion(TypedDict):
    """Why someone was denied, and what to do next."""

    cause: Cause
    title: str
    """The conclusion in a few words."""
    story: str
    """What it rests on."""
    step: str
    """What to do next."""
    pages: list[Page]
    """The console's pages for that step, the best one first. They concern the door and the first of `people`."""
    people: list[Concerned]
    setting: str | None
    """The key of the configuration that holds the rule, if only the configuration can change it."""


class Wording(NamedTuple):
    """A conclusion whose texts still have the blanks `{name}`, `{other}` and `{door}`."""

    cause: Cause
    title: str
    story: str
    step: str
    pages: Sequence[Page] = ("door",)
    setting: str = ""

    def about(self, ids: Sequence[str | None], names: Names, door: str | None = None) -> Conclusion:
        """Fill in the blanks. Someone who has been erased is not named, and has no page to go to."""
        people = [Concerned(id=one, name=name) for one in ids if one and (name := names(one))]
        name, other, *_ = [one["name"] for one in people] + ["this person"] * 2
        title, story, step, setting = (
            text.format(name=name, other=other, door=door)
            for text in (self.title, self.story, self.step, self.setting)
        )
        wanted: dict[Page, None] = dict.fromkeys([*self.pages, "person"])
        pages = [page for page in wanted if people or page not in {"enrol", "person"}]
        return {
            "cause": self.cause,
            "title": title,
            "story": story,
            "step": step,
            "pages": pages or ["audit"],
            "people": people,
            "setting": setting or None,
        }


CHECK_FIRST = "Check in person, by a photo ID, that it is really {name}."

_ALLOW_LIST = "doors.{door}.allow"
_LOOK_AT_THE_HOST = "Ask them to try again. If it recurs, tell whoever looks after the system."
BY_REASON = {
    Reason.NO_MATCH: Wording(
        Cause.UNKNOWN,
        "There is no telling who this was",
        "The heartbeat did not match. That can be someone else, or the right person on a bad day.",
        "Ask them to try again, and look at the new denial straight away.",
        ("audit",),
    ),
    Reason.POOR_SIGNAL: Wording(
        Cause.POOR_GRIP,
        "Poor grip: too few steady beats",
        "Too few clean beats came through to tell who this was.",
        "Ask them to keep still, and to hold on until the door answers.",
    ),
    Reason.REPLAY: Wording(
        Cause.RULE,
        "This was probably a recording",
        "The signal was heard before, which a living heart's never is, or it had the mark of a de-identified one.",
        "Find out who was at the door, and check that nothing is attached to its sensor.",
        ("audit", "door"),
    ),
    Reason.NOT_ENROLLED: Wording(
        Cause.RULE,
        "No heartbeat was enrolled",
        "The door knew the badge, but {name} had no heartbeat enrolled and no PIN that this door takes.",
        f"{CHECK_FIRST} Then enrol them.",
        ("enrol", "person"),
    ),
    Reason.NO_BADGE: Wording(
        Cause.UNFINISHED,
        "A badge was needed first",
        "Someone touched the sensor without showing a badge, and a touch alone was not enough for this door.",
        "Ask them to show their badge, and then to hold the sensor.",
    ),
    Reason.UNKNOWN_BADGE: Wording(
        Cause.RULE,
        "The badge belonged to nobody",
        "It had not been given to anyone, or it had been taken back.",
        "If its holder should get in, find them among the people and give them the badge.",
        ("people",),
    ),
    Reason.LOST_BADGE: Wording(
        Cause.RULE,
        "The badge was reported lost",
        "It belonged to {name}, but anyone may have found it.",
        "Find out who has it. If it is back with {name}, it can be restored on their page.",
        ("person", "door"),
    ),
    Reason.WRONG_PIN: Wording(
        Cause.RULE,
        "The PIN was wrong",
        "The badge belonged to {name}, but the PIN was not theirs.",
        f"{CHECK_FIRST} If they have forgotten their PIN, set a new one.",
        ("person",),
    ),
    Reason.TIMEOUT: Wording(
        Cause.UNFINISHED,
        "The time ran out",
        "No heartbeat, or only part of one, arrived in time.",
        "Ask them to take hold of the sensor at once, and to hold on. If they did, check the sensor.",
    ),
    Reason.INTERRUPTED: Wording(
        Cause.UNFINISHED,
        "The attempt was cut short",
        "Another badge was shown before the door had decided.",
        "Ask them to try again, one person at a time.",
    ),
    Reason.SUSPENDED: Wording(
        Cause.RULE,
        "Suspended",
        "No door opens for {name} while they are suspended.",
        "If the suspension should end, end it on their page.",
        ("person",),
    ),
    Reason.NOT_ALLOWED: Wording(
        Cause.RULE,
        "Not allowed through this door",
        "The door's list had neither {name} nor a group of theirs.",
        "If they should get in, see which groups the door admits, and add them to one on their page.",
        ("access", "person"),
        _ALLOW_LIST,
    ),
    Reason.SCHEDULE: Wording(
        Cause.RULE,
        "Outside their hours",
        "This door admits {name} only at other times, or not on a holiday.",
        "See their hours. If they need longer ones, add them to a group that has those.",
        ("access", "person"),
        _ALLOW_LIST,
    ),
    Reason.NOT_YET_VALID: Wording(
        Cause.RULE,
        "Their access had not begun",
        "The time from which {name} may come in was still ahead.",
        "If they should get in already, change the date on their page.",
        ("person",),
    ),
    Reason.EXPIRED: Wording(
        Cause.RULE,
        "Their access had ended",
        "The time until which {name} could come in had passed.",
        "If they should still get in, change the date on their page.",
        ("person",),
    ),
    Reason.LOCKED_OUT: Wording(
        Cause.RULE,
        "Locked out after too many failures",
        "After several failures in a row, a door makes people wait. After ten, a badge stays blocked.",
        "See who has been trying. If all is well, clear the lockout.",
        ("person", "door", "audit"),
    ),
    Reason.LOCKDOWN: Wording(
        Cause.RULE,
        "The door was in lockdown",
        "A door in lockdown admits nobody.",
        "If the lockdown is still on and no longer needed, end it at the door's card.",
    ),
    Reason.CLOCK: Wording(
        Cause.FAULT,
        "The clock was in doubt",
        "Whether {name} may come in depends on the time, and the door's computer could not trust its clock.",
        "Have that computer's time checked. If it is right, an operator can say so on the Doors page.",
    ),
    Reason.ENROLLING: Wording(
        Cause.UNFINISHED,
        "The sensor was needed for an enrolment",
        "An operator took the door's sensor before the door had decided.",
        "Ask them to try again once the enrolment is over.",
    ),
    Reason.STOPPING: Wording(
        Cause.FAULT,
        "The door was being restarted",
        "It was stopped, or given new settings, in the middle of this attempt.",
        _LOOK_AT_THE_HOST,
    ),
    Reason.OVERLOAD: Wording(
        Cause.FAULT,
        "The system was too slow",
        "The door could not decide in time, so it stayed locked.",
        _LOOK_AT_THE_HOST,
    ),
    Reason.STORE_ERROR: Wording(
        Cause.FAULT,
        "The list of people was out of reach",
        "The door could not be sure that its list was up to date, so it stayed locked.",
        _LOOK_AT_THE_HOST,
    ),
    Reason.AUDIT_FAILED: Wording(
        Cause.FAULT,
        "The attempt could not be recorded",
        "A door opens only once that is on record, and the record could not be written. A disk may be full.",
        "Tell whoever looks after the system now, since nobody gets in while this lasts.",
    ),
}
_ANY_FAULT = Wording(
    Cause.FAULT,
    "The system had a fault",
    "The door could not decide safely, so it stayed locked. The system's log has the cause.",
    _LOOK_AT_THE_HOST,
)

_GRIP_FLAWS = {
    Flaw.LEAD_OFF: "a hand came off",
    Flaw.FLAT: "no contact",
    Flaw.TOO_SHORT: "let go too soon",
    Flaw.NOISE: "noise",
    Flaw.DRIFT: "movement",
    Flaw.HUM: "mains hum",
    Flaw.CLIPPING: "the signal went off the scale",
}
FLAW_BY_ADVICE: dict[str | None, Flaw] = {flaw.advice: flaw for flaw in Flaw}


def conclude(event: Payload, names: Names) -> Conclusion:
    """The conclusion that a denial's reason and detail allow."""
    flaw = FLAW_BY_ADVICE.get(event.get("detail"))
    wording = wording_of_flaw(flaw) if flaw else BY_REASON.get(event["reason"], _ANY_FAULT)
    return wording.about([event["person_id"] or event.get("claim_id")], names, event["door"])


def wording_of_flaw(flaw: Flaw) -> Wording:
    """A flaw is either the grip's or the sensor's."""
    story = "Too little of the signal was usable to tell who this was."
    if flaw in _GRIP_FLAWS:
        return Wording(Cause.POOR_GRIP, f"Poor grip: {_GRIP_FLAWS[flaw]}", story, flaw.advice)
    return Wording(Cause.FAULT, "The sensor did not deliver a heartbeat", story, flaw.advice)
