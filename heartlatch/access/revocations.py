"""Revocations: what an operator has taken away, in a form that outlasts any older copy of the people.

A revocation is never deleted. It holds until an operator lifts it, and after that it stays lifted. Two copies
of a store can therefore be merged in any order, with no clock, and neither brings back what the other refuses.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from enum import StrEnum
from uuid import uuid4

from heartlatch.access.names import fold
from heartlatch.access.people import MAX_NAME, Listing, Person, badge_number
from heartlatch.access.validity import end_of, limit_text, parse_limit, start_of

_RENAMED = " (renamed)"


class Kind(StrEnum):
    """What was taken away. The values are stored."""

    ERASED = "erased"
    REMOVED = "removed"  # by restoring a backup that lacks them
    SUSPENDED = "suspended"
    NAME = "name"
    BADGE = "badge"
    LOST_BADGE = "lost_badge"
    PIN = "pin"
    GROUP = "group"
    ENROLMENT = "enrolment"
    VALID_FROM = "valid_from"
    VALID_UNTIL = "valid_until"
    LOCKDOWN = "lockdown"  # of every door
    DOOR_LOCKDOWN = "door_lockdown"
    HOLD = "hold"  # of a door, ended before its time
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
    if not after:
        return [Revocation(Kind.ERASED, old.id), Revocation(Kind.NAME, old.id, digest(old.name))]
    new = after.person
    badges = [number for number in old.numbers if number not in new.numbers]
    values = {
        Kind.SUSPENDED: [""] * (new.suspended and not old.suspended),
        Kind.NAME: _lacking([old.name], [new.name]),
        Kind.BADGE: [digest(number) for number in badges if number not in new.lost_numbers],
        Kind.LOST_BADGE: [digest(number) for number in badges if number in new.lost_numbers],
        Kind.PIN: [_pin_digest(old)] if old.pin_hash and _pin_digest(old) != _pin_digest(new) else [],
        Kind.GROUP: _lacking(old.groups, new.groups),
        Kind.ENROLMENT: [entry.id for entry in before.entries if entry not in after.entries],
        Kind.VALID_FROM: _texts(new.valid_from) * (start_of(new.valid_from) > start_of(old.valid_from)),
        Kind.VALID_UNTIL: _texts(new.valid_until) * (end_of(new.valid_until) < end_of(old.valid_until)),
    }
    return [Revocation(kind, old.id, value) for kind, taken in values.items() for value in taken]


def _lacking(old: Sequence[str], new: Sequence[str]) -> list[str]:
    """The digests of the old names that are not among the new ones."""
    return [] if old == new else [digest(name) for name in old if fold(name) not in map(fold, new)]


def _texts(limit: date | None) -> list[str]:
    return [limit_text(limit)] if limit else []


def limits(person: Person) -> list[Revocation]:
    """The revocations that hold a person to their present suspension and dates."""
    days = {Kind.VALID_FROM: person.valid_from, Kind.VALID_UNTIL: person.valid_until}
    suspension = [Revocation(Kind.SUSPENDED, person.id)] if person.suspended else []
    return suspension + [Revocation(kind, person.id, limit_text(day)) for kind, day in days.items() if day]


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
    if revocation.kind in {Kind.ERASED, Kind.REMOVED}:
        return None
    if revocation.kind is Kind.ENROLMENT:
        return listing.without(revocation.value)
    if not (changes := _changes(listing.person, revocation.kind, revocation.value)):
        return listing
    left = listing.person.model_copy(update=changes)
    if end_of(left.valid_until) < start_of(left.valid_from):  # no time is left
        left = left.model_copy(update={"suspended": True, "valid_from": left.valid_until})
    return replace(listing, person=left)


def _changes(person: Person, kind: Kind, value: str) -> dict[str, object]:
    changes: dict[str, object] = {}
    match kind:
        case Kind.SUSPENDED:
            changes["suspended"] = True
        case Kind.NAME if digest(person.name) == value:  # the new name is not known here
            changes["name"] = person.name[: MAX_NAME - len(_RENAMED)] + _RENAMED
        case Kind.BADGE | Kind.LOST_BADGE:
            gone = tuple(badge for badge in person.badges if digest(badge_number(badge)) == value)
            changes["badges"] = tuple(badge for badge in person.badges if badge not in gone)
            changes["lost_badges"] = person.lost_badges + gone * (kind is Kind.LOST_BADGE)
        case Kind.PIN if _pin_digest(person) == value:
            changes |= {"pin_hash": None, "pin_until": None}
        case Kind.GROUP:
            changes["groups"] = tuple(group for group in person.groups if digest(group) != value)
        case Kind.VALID_FROM:
            changes["valid_from"] = max(person.valid_from, parse_limit(value), key=start_of)
        case Kind.VALID_UNTIL:
            changes["valid_until"] = min(person.valid_until, parse_limit(value), key=end_of)
    return changes


def _pin_digest(person: Person) -> str:
    return digest(f"{person.pin_hash} {person.pin_until}")
