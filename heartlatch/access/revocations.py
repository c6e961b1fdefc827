"""Revocations: what an operator has taken away, in a form that outlasts any older copy of the people.

A revocation is never deleted. It holds until an operator lifts it, and after that it stays lifted. Two copies
of a store can therefore be merged in any order, with no clock, and neither brings back what the other refuses.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date
from enum import StrEnum
from uuid import uuid4

from heartlatch.access.names import fold
from heartlatch.access.people import MAX_NAME, Listing, Person

_RENAMED = " (renamed)"


class Kind(StrEnum):
    """What was taken away. The values are stored."""

    ERASED = "erased"
    REMOVED = "removed"  # by restoring a backup that lacks them
    SUSPENDED = "suspended"
    NAME = "name"
    BADGE = "badge"
    GROUP = "group"
    ENROLMENT = "enrolment"
    VALID_FROM = "valid_from"
    VALID_UNTIL = "valid_until"
    LOCKDOWN = "lockdown"  # of every door
    DOOR_LOCKDOWN = "door_lockdown"
    ACCOUNT = "account"  # a password or a token for the console


@dataclass(frozen=True, slots=True)
class Revocation:
    """One thing that was taken away. A name, a badge or a group appears only as its `digest`."""

    kind: Kind
    person_id: str | None = None
    value: str = ""
    id: str = field(default_factory=lambda: uuid4().hex, compare=False)
    lifted: bool = False


def digest(text: str) -> str:
    """A value by which a text can be recognised without being kept."""
    return hashlib.sha256(fold(text).encode()).hexdigest()[:32]


def taken_away(before: Listing, after: Listing | None) -> list[Revocation]:
    """What a change takes from a person. `after` is None if they are erased."""
    old = before.person
    name = Revocation(Kind.NAME, old.id, digest(old.name))
    if not after:
        return [Revocation(Kind.ERASED, old.id), name]
    candidates = [
        name,
        *([Revocation(Kind.BADGE, old.id, digest(old.badge))] if old.badge else []),
        *(Revocation(Kind.GROUP, old.id, digest(group)) for group in old.groups),
        *(Revocation(Kind.ENROLMENT, old.id, entry.id) for entry in before.entries),
        *limits(after.person),
    ]
    return [one for one in candidates if defies(before, one) and not defies(after, one)]


def limits(person: Person) -> list[Revocation]:
    """The revocations that hold a person to their present suspension and dates."""
    days = {Kind.VALID_FROM: person.valid_from, Kind.VALID_UNTIL: person.valid_until}
    suspension = [Revocation(Kind.SUSPENDED, person.id)] if person.suspended else []
    return suspension + [Revocation(kind, person.id, str(day)) for kind, day in days.items() if day]


def defies(listing: Listing, revocation: Revocation) -> bool:
    """Whether a person has what a revocation takes away."""
    return _without(listing, revocation) != listing


def enforce(listing: Listing, revocations: Iterable[Revocation]) -> Listing | None:
    """What these revocations leave of a person, or None if they are erased."""
    left: Listing | None = listing
    for revocation in revocations:
        left = left and _without(left, revocation)
    return left


def _without(listing: Listing, revocation: Revocation) -> Listing | None:
    person, value, changes = listing.person, revocation.value, dict[str, object]()
    match revocation.kind:
        case Kind.ERASED | Kind.REMOVED:
            return None
        case Kind.ENROLMENT:
            return listing.without(value)
        case Kind.SUSPENDED:
            changes["suspended"] = True
        case Kind.NAME if digest(person.name) == value:  # the new name is not known here
            changes["name"] = person.name[: MAX_NAME - len(_RENAMED)] + _RENAMED
        case Kind.BADGE if person.badge and digest(person.badge) == value:
            changes["badge"] = None
        case Kind.GROUP:
            changes["groups"] = tuple(group for group in person.groups if digest(group) != value)
        case Kind.VALID_FROM:
            changes["valid_from"] = max(person.valid_from or date.min, date.fromisoformat(value))
        case Kind.VALID_UNTIL:
            changes["valid_until"] = min(person.valid_until or date.max, date.fromisoformat(value))
    left = person.model_copy(update=changes)
    if left.valid_from and left.valid_until and left.valid_until < left.valid_from:  # no day is left
        left = left.model_copy(update={"suspended": True, "valid_from": left.valid_until})
    return replace(listing, person=left)
