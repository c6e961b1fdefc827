"""The rules that each daemon has declared for its doors, and their changes in the audit trail.

An allow list is kept with a digest for each name. The names are in a table of their own, from which an erasure
or a rename removes them, so that no record has to change.
"""

from collections.abc import Callable, Mapping
from typing import Any

import sqlalchemy as sa

from heartlatch.access.events import Changes, Payload, changes_between
from heartlatch.access.names import fold
from heartlatch.access.revocations import Kind, digest
from heartlatch.access.rules import Calendar, Policy
from heartlatch.store.notes import CALENDAR, DOOR_RULES, Notes
from heartlatch.store.revocations import Revocations
from heartlatch.store.schema import listed_names, memberships, people

FORMER_NAME = "a former name"


def door_settings(doors: Mapping[str, Policy]) -> Payload:
    """The doors' rules under keys such as "doors.front.allow", less those that have their default."""
    return {
        f"doors.{door}.{key}": value
        for door, policy in doors.items()
        for key, value in policy.model_dump(
            mode="json", include=set(Policy.model_fields), exclude_defaults=True
        ).items()
    }


def calendar_settings(calendar: Mapping[str, Any] | None) -> Payload:
    """The same for the fields of a calendar."""
    fields = dict(calendar or {})
    flat = {f"schedules.{name}": spans for name, spans in fields.pop("schedules", {}).items()}
    return flat | {
        key: sorted(value) if key == "holidays" else value for key, value in fields.items() if value
    }


def calendar_from(settings: Payload) -> Calendar:
    """The reverse of `calendar_settings`."""
    schedules = {
        key.partition(".")[2]: spans for key, spans in settings.items() if key.startswith("schedules.")
    }
    return Calendar.parse(
        {key: settings[key] for key in ("timezone", "holidays") if key in settings} | {"schedules": schedules}
    )


def doors_from(settings: Payload) -> dict[str, Policy]:
    """The reverse of `door_settings`."""
    tables: dict[str, Payload] = {}
    for key, value in settings.items():
        if key.startswith("doors."):
            _, door, name = key.split(".")
            tables.setdefault(door, {})[name] = value
    return {
        door: Policy.parse(table) for door, table in tables.items() if {"sensor", "allow"} <= table.keys()
    }


def with_names(value: Any, convert: Callable[[str], str]) -> Any:  # noqa: ANN401
    """Some settings or changes with each `who` in them converted."""
    if isinstance(value, list):
        return [with_names(one, convert) for one in value]
    if isinstance(value, dict):
        return {key: convert(one) if key == "who" else with_names(one, convert) for key, one in value.items()}
    return value


def with_digests(settings: Payload) -> tuple[Payload, dict[str, str]]:
    """Some settings with a digest for each name, and the names by their digests."""
    names: dict[str, str] = {}

    def hidden(name: str) -> str:
        names[digest(name)] = name
        return digest(name)

    return with_names(settings, hidden), names


def names_by_digest(connection: sa.Connection) -> dict[str, str]:
    """Every name that a list has had, but for those that were erased or given up."""
    return dict(connection.execute(sa.select(listed_names.c.digest, listed_names.c.name)).all())


class DoorRules:
    """The declarations in one database, by host. The methods join their caller's transaction."""

    def __init__(self, notes: Notes, revocations: Revocations) -> None:
        self._notes, self._revocations = notes, revocations

    def declare(
        self, connection: sa.Connection, host: str, doors: Mapping[str, Policy], calendar: Calendar | None
    ) -> Changes:
        """Replace what a host has declared, and return the changes. With no calendar, its old one stays."""
        hosts = self._notes.read(connection, DOOR_RULES) or {}
        old, (new, names) = hosts.get(host, {}), with_digests(door_settings(doors))
        if calendar:
            new |= calendar_settings(calendar.model_dump(mode="json"))
        else:
            new |= {key: value for key, value in old.items() if not key.startswith("doors.")}
        self._keep_names(connection, names)
        self._notes.write(connection, DOOR_RULES, hosts | {host: new})
        return changes_between(old, new)

    def settings(self, connection: sa.Connection) -> Payload:
        """What all hosts have declared, with a site's calendar if there is one. Each `who` is a digest."""
        hosts = self._notes.read(connection, DOOR_RULES) or {}
        settings = {key: value for declared in hosts.values() for key, value in declared.items()}
        if calendar := self._notes.read(connection, CALENDAR):
            return {
                key: value for key, value in settings.items() if key.startswith("doors.")
            } | calendar_settings(calendar)
        return settings

    def _keep_names(self, connection: sa.Connection, names: Mapping[str, str]) -> None:
        given_up = {one.value for one in self._revocations.in_force(connection, Kind.NAME)}
        for key in names.keys() - names_by_digest(connection).keys():
            folded = fold(names[key])
            borne = sa.or_(*(sa.exists().where(table.c.folded == folded) for table in (people, memberships)))
            if key not in given_up or connection.scalar(sa.select(borne)):
                connection.execute(listed_names.insert().values(digest=key, name=names[key]))
