"""A person's fields as the audit trail has them, with their old and new values."""

import json
from collections.abc import Mapping

from heartlatch.access.events import Changes, Payload, changes_between
from heartlatch.access.people import Listing

_UNAUDITED = {"id", "consents", "lockouts_cleared"}
_SHOWN_DIGITS = 2  # of a badge, whose number is a credential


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
