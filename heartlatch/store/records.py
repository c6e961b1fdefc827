"""What any database of heartlatch's holds, be it a host's or a site's."""

import secrets
from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from heartlatch.access.events import Alarm, Changes, Event, EventType, admin_act
from heartlatch.access.revocations import Kind, Revocation
from heartlatch.access.rules import Calendar, Policy
from heartlatch.errors import DamagedStoreError
from heartlatch.store.allow_lists import AllowLists
from heartlatch.store.audit import Audit, Search
from heartlatch.store.database import Database, PersonIds
from heartlatch.store.door_rules import DoorRules, calendar_from, doors_from
from heartlatch.store.holds import Holds
from heartlatch.store.notes import ACCOUNTS, ALARMS, IDENTITY, PULLED, Notes
from heartlatch.store.people import People
from heartlatch.store.profiles import Profiles
from heartlatch.store.revocations import Revocations
from heartlatch.store.traces import Traces


class Records:
    """A database's contents. Making one touches nothing. `identity` names its own audit chain."""

    def __init__(self, database: Database, identity: str) -> None:
        self.database, self.identity = database, identity
        self.notes = Notes(database)
        self.audit = Audit(database, self.notes, identity)
        self.traces = Traces(database)
        self.profiles = Profiles(database.vault)
        self.revocations = Revocations(database, self.profiles)
        self.door_rules = DoorRules(self.notes, self.revocations)
        self.allow_lists = AllowLists(self.door_rules, self.revocations)
        self.holds = Holds(database, self.audit, self.revocations)
        self.own_people = People(database, self.audit, self.revocations, self.allow_lists)

    def catch_up(self) -> None:
        """Bring these records up to date, if they are a copy of others."""

    def lockdowns(self) -> list[str]:
        """The doors in lockdown; "*" is all of them."""
        with self.database.reading() as connection:
            return sorted({lockdown.value for lockdown in self.revocations.lockdowns(connection)})

    def calendar(self) -> Calendar:
        """The site's calendar, or else the one that this host's daemon last declared."""
        with self.database.reading() as connection:
            return calendar_from(self.door_rules.settings(connection))

    def known_doors(self) -> set[str]:
        """The doors that any daemon has declared, and those that have records."""
        with self.database.reading() as connection:
            declared = doors_from(self.door_rules.settings(connection))
        return self.audit.doors() | {*declared}

    def account_names(self) -> list[str]:
        """The names of a host's operators and tokens."""
        return sorted(self.notes.get(ACCOUNTS) or ())

    def checked(self, search: Search, doors: Collection[str], operators: Collection[str]) -> Search:
        """`Audit.checked`, which takes every known door beside those that are given."""
        return self.audit.checked(search, {*doors, *self.known_doors()} if search.door else (), operators)

    def declare(self, doors: Mapping[str, Policy], calendar: Calendar | None, actor: str) -> None:
        """Note the rules by which this host's doors go from now on, and put any change to them on record."""
        with self.database.writing() as connection:
            changes, by_door = self.door_rules.declare(connection, "", doors, calendar), dict[str, Changes]()
            for key, change in changes.items():
                by_door.setdefault(f"door {key.split('.')[1]}" if key.startswith("doors.") else "", {})[
                    key
                ] = change
            acts = (
                admin_act("rules", actor, detail=door or None, changes=own) for door, own in by_door.items()
            )
            self.audit.append(connection, *acts)
        self.holds.void_scheduled({key.split(".")[1] for key in changes if key.endswith(".hold_open")})

    def switch_lockdown(self, door: str, actor: str, *, on: bool) -> None:
        """Start or end the lockdown of a door, or of "*"."""
        kind = Kind.LOCKDOWN if door == "*" else Kind.DOOR_LOCKDOWN
        with self.database.writing(revise=True) as connection:
            if on:  # anew each time, since another copy may already have lifted the one that is here
                self.revocations.put(connection, Revocation(kind, value=door))
            else:
                standing = self.revocations.lockdowns(connection)
                self.revocations.lift(connection, (one for one in standing if one.value == door))
            self.audit.append(
                connection, admin_act("lockdown" if on else "lockdown_ended", actor, detail=door)
            )

    def set_alarm(self, name: Alarm, detail: str | None, actor: str | None = None) -> None:
        """Raise an alarm about the store, which every door shows, or with None clear it."""
        if (name in (self.notes.get(ALARMS) or {})) == bool(detail):
            return
        with self.database.writing(revise=True) as connection:
            alarms = (self.notes.read(connection, ALARMS) or {}) | {name: detail}
            self.notes.write(connection, ALARMS, {key: text for key, text in alarms.items() if text})
            kind = EventType.ALARM if detail else EventType.ALARM_CLEARED
            self.audit.append(connection, Event(kind, name, datetime.now(UTC), detail=detail, actor=actor))

    def notice_older_copy(self) -> None:
        """Raise the alarm for a store that was put back, and count its copy of a site as too old."""
        self.notes.put(PULLED, None)
        self.set_alarm(
            Alarm.ROLLED_BACK,
            "The store was put back from an older copy. Every later revocation has been applied again, but later "
            "enrolments may be missing. Check the people, and then acknowledge this in the console or with "
            "`heartlatch doors acknowledge`.",
        )


def found(database: Database, name: str, first: Event | None = None) -> None:
    """Set up a database under an identity that no other has, with a new audit chain."""
    database.migrate()
    identity = f"{name}-{secrets.token_hex(4)}"
    Records(database, identity).audit.record([first or admin_act("create", name)], {IDENTITY: identity})


def identify(database: Database, newer: PersonIds | None = None) -> str:
    """Read a database's identity, which also proves the key, and bring the database up to date."""
    if identity := database.identity():
        database.migrate(newer)
        return identity
    raise DamagedStoreError(f"The store {database.name} is empty or damaged.")
