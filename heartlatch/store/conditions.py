"""The conditions in SQL by which the audit trail is searched."""

import json
from collections.abc import Collection

import sqlalchemy as sa

from heartlatch.access.events import Alarm, EventType
from heartlatch.access.names import fold
from heartlatch.actors import Role
from heartlatch.errors import FieldError
from heartlatch.store.schema import audit

_OF_ACTORS = ("admin", "unlock", "alarm_cleared")  # the kinds of event that may have one
_LISTED_DOORS = 12  # in a message

type Condition = sa.ColumnElement[bool]


def parts(
    event_types: Collection[str], door: str | None, actor: str | None, *, of_person: bool
) -> list[Condition]:
    """A condition for each kind of event. Adding "" to a column keeps the database off that column's index."""
    kinds = [kind for kind in EventType if kind in (event_types or EventType)]
    kinds = [kind for kind in kinds if kind in _OF_ACTORS or not actor]
    event_type = audit.c.event_type.concat("") if of_person else audit.c.event_type

    def part(kind: EventType | None) -> Condition:
        of_kind = event_type == kind if kind else sa.true()
        if not door:
            return of_kind
        if kind is EventType.ADMIN:
            return of_kind & _about_door(door)
        # A person's records, and events other than grants, are rarer than a door's records.
        rare = of_person or kind not in {None, EventType.GRANT}
        return of_kind & ((audit.c.door.concat("") if rare else audit.c.door) == door)

    if actor:  # last, since it is the slowest to test
        return [part(kind) & _by_actor(actor) for kind in kinds]
    if len(kinds) < len(EventType):
        return [*map(part, kinds)]
    by_operators = ~audit.c.payload.contains('"reason": "rules"')  # the rest come from the configuration
    return [part(None), part(EventType.ADMIN) & by_operators] if door else [part(None)]


def _about_door(door: str) -> Condition:
    """The admin acts whose detail names a door, as `in_words` reads it. A lockdown of "*" is about every door."""
    name, payload = json.dumps(door)[1:], audit.c.payload

    def detail_is(*texts: str) -> Condition:
        return sa.or_(*(payload.contains(f'"detail": "{text}', autoescape=True) for text in texts))

    lockdown = payload.contains('"reason": "lockdown') & detail_is(name, '*"')
    other = detail_is(f"door {name}", f"{Alarm.LOST_BADGE} at door {name}")
    return audit.c.person_id.concat("").is_(None) & (lockdown | other)


def _by_actor(name: str) -> Condition:
    """The records whose actor has this name: alone, after a role, or behind a `sudo`."""
    quoted = json.dumps(name)[1:]
    forms = [f'"actor": "{prefix}{quoted}' for prefix in ("", *(f"{role} " for role in Role))]
    quick, *exact = (
        audit.c.payload.icontains(text, autoescape=True) for text in (quoted, *forms, f" for {quoted}")
    )
    return quick & sa.or_(*exact)


def door_called(name: str, doors: Collection[str]) -> str:
    """The door of this name, in any letter case."""
    if found := [name] if name in doors else [door for door in sorted(doors) if fold(door) == fold(name)]:
        return found[0]
    listed = ", ".join(sorted(doors)[:_LISTED_DOORS]) + ("…" if len(doors) > _LISTED_DOORS else "")
    raise FieldError("door", f"There is no door {name!r}. The doors are: {listed or 'none'}.")
