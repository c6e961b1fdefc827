"""Notes are the store's small sealed values. Every one is listed here, with the type of its JSON."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict, cast

import sqlalchemy as sa

from heartlatch.access.lockout import Saved
from heartlatch.errors import DamagedStoreError
from heartlatch.store.database import Database
from heartlatch.store.schema import notes

# Built once: every commit of a door's event runs these, and building one costs more than running it.
_NAMED = notes.c.name == sa.bindparam("note")
_READ, _UPDATE = sa.select(notes.c.sealed).where(_NAMED), notes.update().where(_NAMED)


@dataclass(frozen=True)
class Note[Value]:
    """The name under which a value is kept."""

    name: str


class SavedClock(TypedDict):
    """What a clock must remember across a restart."""

    time: float  # the furthest that a trusted clock has come
    booted: float | None  # when the machine was started, if there was evidence for its time
    uptime: float


class SavedCalibration(TypedDict):
    """A site's own thresholds."""

    model: str  # the hash of the model that they were fitted for
    fit: dict[str, Any]  # the fields of a `Calibration`


class SavedHold(TypedDict):
    """The latest hold of a door."""

    id: str
    until: str
    scheduled: bool
    hours_end: str  # of the door's latest scheduled hold, if it has had one
    lockdowns: int  # that the door had had when it began


class Membership(TypedDict):
    """The site that a host has joined."""

    identity: str
    settings: dict[str, Any]  # the fields of its `SiteSettings`


class Pulled(TypedDict):
    """How far a host's copy has followed its site, and when that was."""

    revision: int | None
    trace: int  # the serial number of the last one
    time: float
    copy: NotRequired[str]  # the mark of the very store that pulled


class HostClaim(TypedDict, total=False):
    """The doors and sensors that one host of a site has. A migrated claim lacks most fields."""

    has: list[str]
    name: str
    place: str  # a signature of the machine and the state folder
    store: str  # its identity
    term: int
    inherited: bool


class SavedReport(TypedDict):
    """What a host last told its site about itself."""

    time: float  # by the database server's clock
    packed: str | None  # compressed JSON in base64, or None once the host has stopped


# The store and its audit trail
IDENTITY = Note[str]("identity")
JUST_MIGRATED = Note[bool]("just migrated")
CHAINS = Note[list[str]]("chains")  # the hosts that have one
PRUNED_BEFORE = Note[str]("pruned before")
TRACE_SERIAL = Note[int](
    "trace serial"
)  # the latest that was given out, whose row may since have been erased
CONFIGURATION = Note[dict[str, str]]("configuration")  # only in a backup: files in base64, by their paths

# The broker
PUBLISHED = Note[int]("published")  # the number of the last audit record that it has, but for `UNPUBLISHED`
UNPUBLISHED = Note[dict[str, int]](
    "unpublished"
)  # by door, or "" for none: the number after which its records wait

# What the doors go by
ALARMS = Note[dict[str, str]]("alarms")  # each with what to do about it
DOOR_RULES = Note[dict[str, dict[str, Any]]]("door rules")  # by host
HOLDS = Note[dict[str, SavedHold]]("holds")  # by door
CALENDAR = Note[dict[str, Any]]("calendar")  # the fields of a `Calendar`
CALIBRATION = Note[SavedCalibration]("calibration")
CLOCK = Note[SavedClock | float]("clock")  # a migrated store has only the time
LOCKOUTS = Note[Saved]("lockouts")
SHARED_BADGES = Note[list[str]]("shared badges")  # the ids of those whose badge the upgrade from 0.1.0 took
ACCOUNTS = Note[dict[str, dict[str, Any]]]("console accounts")  # the fields of each `Account`, by name

# A site
SITE = Note[Membership]("site")
SITE_LOCKDOWN = Note[list[str]]("site lockdown")  # the ids of those that a host has taken from its site
PULLED = Note[Pulled]("pulled")
FORWARDED = Note[dict[str, int]]("forwarded")  # the last record of each chain that the site has
CLAIM = Note[HostClaim]("claim")  # a host's own, as its site last confirmed it
CLAIMS = Note[dict[str, HostClaim]]("claims")  # in the site's database, by the name of the host


def chain_note(host: str) -> Note[dict[str, Any]]:
    """The fields of the `Ends` of a host's audit chain."""
    return Note(f"chain {host}")


def published_note(site: str) -> Note[int]:
    """What `PUBLISHED` is for a host's own chain, for its copy of a site's."""
    return Note(f"published {site}")


def unpublished_note(site: str) -> Note[dict[str, int]]:
    """What `UNPUBLISHED` is for a host's own chain, for its copy of a site's."""
    return Note(f"unpublished {site}")


def retained_note(host: str) -> Note[dict[str, str]]:
    """The topics on which a broker may retain this host's states, each with its part, such as "door front".

    A restored store is another host, and so it never clears the topics of the one that it was copied from.
    """
    return Note(f"retained {host}")


def report_note(host: str) -> Note[SavedReport]:
    """In the site's database, the latest report of the host with this name."""
    return Note(f"report {host}")


def cursor_note(source: str, host: str) -> Note[tuple[int, str | None, str]]:
    """The `Cursor` up to which a host's chain was copied from the store with the identity `source`."""
    return Note(f"copied {host} from {source}")


class Notes:
    """The notes of one database. The methods that take a connection join its transaction."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get[Value](self, note: Note[Value]) -> Value | None:
        """A note's value, if it has one."""
        with self._database.reading() as connection:
            return self.read(connection, note)

    def put[Value](self, note: Note[Value], value: Value | None) -> None:
        """Keep a value that concerns this host alone."""
        with self._database.writing() as connection:
            self.write(connection, note, value)

    def overwrite[Value](self, note: Note[Value], value: Value) -> None:
        """Set a note that changes all the time, without taking a turn among the database's writers.

        It takes one statement, so a host that freezes in the middle holds up no other. If the note has been
        sealed anew meanwhile, as when the key is rotated, it is left as it is.
        """
        with self._database.reading() as connection:
            old = connection.scalar(_READ, {"note": note.name})
        if old is None:
            self.put(note, value)
        else:
            unchanged = _UPDATE.where(notes.c.sealed == old)
            self._database.execute(unchanged, {"note": note.name, "sealed": self._seal(note, value)})

    def read[Value](self, connection: sa.Connection, note: Note[Value]) -> Value | None:
        """A note's value, if it has one."""
        if (sealed := connection.scalar(_READ, {"note": note.name})) is None:
            return None
        return self._unseal(note, sealed)

    def read_many[Value](
        self, connection: sa.Connection, wanted: Iterable[Note[Value]]
    ) -> dict[Note[Value], Value]:
        """The values of several notes, in one query. A note that has none, or that does not open, is left out."""
        by_name, values = {note.name: note for note in wanted}, {}
        for name, sealed in connection.execute(notes.select().where(notes.c.name.in_(by_name))):
            with suppress(DamagedStoreError):
                if (value := self._unseal(by_name[name], sealed)) is not None:
                    values[by_name[name]] = value
        return values

    def write[Value](self, connection: sa.Connection, note: Note[Value], value: Value | None) -> None:
        """Set a note's value, or with None clear it."""
        sealed = self._seal(note, value)
        if not connection.execute(_UPDATE, {"note": note.name, "sealed": sealed}).rowcount:
            connection.execute(notes.insert().values(name=note.name, sealed=sealed))

    def _seal[Value](self, note: Note[Value], value: Value | None) -> bytes:
        return self._database.vault.seal(f"note {note.name}", json.dumps(value).encode())

    def _unseal[Value](self, note: Note[Value], sealed: bytes) -> Value | None:
        return cast("Value | None", json.loads(self._database.vault.unseal(f"note {note.name}", sealed)))
