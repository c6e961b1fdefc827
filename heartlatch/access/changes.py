"""A person's fields as the audit trail has them, with their old and new values."""

import json
import re
from collections.abc import Iterator, Mapping

from heartlatch.access.events import Changes, Payload, changes_between
from heartlatch.access.people import Listing

_UNAUDITED = {"id", "consents", "lockouts_cleared"}
_SHOWN_DIGITS = 2  # of a badge, whose number is a credential
_LABELS = {  # of the fields of people, doors and the calendar, where their keys do not say it
    "pin": "PIN",
    "pin_until": "PIN valid until",
    "enrolled": "Heartbeat enrolled",
    "allow": "Allowed",
    "mode": "Opens to",
    "false_accept": "False-accept rate",
    "false_accept_alone": "False-accept rate without a badge",
    "hold_open": "Held open by",
    "badge_seconds": "Seconds allowed after a badge",
    "unlock_seconds": "Seconds unlocked",
    "held_open_seconds": "Seconds open before an alarm",
    "adapt": "Learns from touches",
    "timezone": "Time zone",
}
_MODES = {"identify": "a touch", "verify": "a badge and a touch", "either": "a touch, with a badge if needed"}
_MINUTE = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d)(?![:\d])")  # of a validity, which is local already
_SWITCHES = {"suspended", "enrolled", "pin"}  # whose absence means no


def audited_fields(listing: Listing | None) -> Payload:
    """The fields that have a value, and whether a heartbeat is enrolled."""
    if not listing:
        return {}
    fields = listing.person.model_dump(mode="json", exclude=_UNAUDITED) | {"enrolled": bool(listing.entries)}
    fields["pin"] = fields.pop("pin_hash")
    return {key: value for key, value in fields.items() if value}


def person_changes(before: Listing | None, after: Listing | None) -> Changes:
    """What a change does to a person, with nothing in it that could open a door."""
    return {
        key: {"old": _masked(key, change["old"]), "new": _masked(key, change["new"])}
        for key, change in changes_between(audited_fields(before), audited_fields(after)).items()
    }


def described(changes: Changes) -> str:
    """The same as text, for a person to read."""
    return "; ".join(
        f"{key}={_text(change['new'])}" + ("" if change["old"] is None else f" (was {_text(change['old'])})")
        for key, change in changes.items()
    )


def in_plain_words(changes: Changes) -> Iterator[str]:
    """The same for a receptionist, with a phrase such as "Groups: lab (was staff)" for each change."""
    for key, change in changes.items():
        table, _, field = key.rpartition(".")
        label = _LABELS.get(field, field.replace("_", " ").capitalize())
        absent = "no" if field in _SWITCHES else "not set" if table.startswith("doors.") else "none"
        old, new = (
            absent if value is None else _MODES.get(value, value) if field == "mode" else _text(value)
            for value in (change["old"], change["new"])
        )
        if key.startswith("schedules."):
            label = f"Schedule {key.partition('.')[2]}"
        phrase = f"{label}: {new}" + ("" if change["old"] is None else f" (was {old})")
        yield _MINUTE.sub(r"\1 \2", phrase)


def _masked(key: str, value: object) -> object:
    if key == "pin":
        return bool(value) or None
    if key.endswith("badges") and isinstance(value, list):
        return [f"*{badge[_SHOWN_DIGITS:][-_SHOWN_DIGITS:]}" for badge in value]
    return value


def _text(value: object) -> str:
    match value:
        case None | []:
            return "none"
        case bool():
            return "yes" if value else "no"
        case list():
            return ", ".join(map(_text, value))
        case {"who": who, "schedule": schedule}:
            return f"{who} during {schedule}"
        case {"who": who}:
            return str(who)
        case _:
            return json.dumps(value) if isinstance(value, Mapping) else str(value)
