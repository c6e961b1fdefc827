"""Copying people, revocations and audit records from one database to another, which may have another key.

The target is never locked while the source is being read, so a source that hangs holds up no door.
"""

import json
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import sqlalchemy as sa

from heartlatch.store import schema
from heartlatch.store.audit import recorded_at
from heartlatch.store.chains import TURN_ROWS
from heartlatch.store.database import Database, label
from heartlatch.store.notes import cursor_note
from heartlatch.store.profiles import Profile, batches, revisions
from heartlatch.store.records import Records
from heartlatch.store.revocations import news

type Rows = list[dict[str, Any]]


class Cursor(NamedTuple):
    """The last record of a chain that was copied. Its event's id shows whether the chain is still the same."""

    number: int
    event: str | None
    time: str


def differences(source: Records, target: Records) -> tuple[list[str], list[str]]:
    """The ids of those whom the target has otherwise or lacks, and of those whom only the target has."""
    with source.database.reading() as connection:
        theirs = revisions(connection)
    with target.database.reading() as connection:
        ours = revisions(connection)
    changed = [person_id for person_id, revision in theirs.items() if revision != ours.get(person_id)]
    return sorted(changed, key=lambda person_id: person_id not in ours), sorted(ours.keys() - theirs.keys())


def copy_people(source: Records, target: Records, ids: Sequence[str], *, traces: bool = True) -> None:
    """Copy these people, less whatever the target has revoked. Without `traces`, the target keeps its own."""
    people, tables = schema.people, [schema.enrolments, schema.templates, *[schema.traces] * traces]
    for some in batches(ids):
        with source.database.reading() as connection:
            secrets = source.profiles.secrets(connection, some)
            profiles = [
                Profile(source.profiles.unseal(row.id, row.sealed), row.revision, secrets[row.id])
                for row in connection.execute(people.select().where(people.c.id.in_(some)))
            ]
            rows = {
                table: unsealed(connection, _theirs(table, some), table, source.database) for table in tables
            }
        with target.database.writing(revise=True) as connection:
            target.profiles.put(connection, *profiles)
            for table in tables:
                connection.execute(table.delete().where(_theirs(table, some)))
                insert_sealed(connection, rows[table], table, target.database)
            target.revocations.enforce(connection, some)


def mirror_people(source: Records, target: Records) -> None:
    """Copy whoever differs, and remove whoever the source lacks."""
    changed, gone = differences(source, target)
    for some in batches(gone):
        with target.database.writing(revise=True) as connection:
            connection.execute(schema.people.delete().where(schema.people.c.id.in_(some)))
    copy_people(source, target, changed)
    if changed or gone:
        target.database.scrub(patience=0.2)


def copy_revocations(source: Records, target: Records, *, shared: bool = True) -> int:
    """Give the target the revocations that it lacks. Returns how many of its people lost something."""
    ids = news(source.revocations.marks(shared=shared), target.revocations.marks(shared=shared))
    return target.revocations.adopt(source.revocations.get(ids))


def copy_chain(source: Records, target: Records, host: str) -> tuple[int, bool]:
    """Append the records of one chain that the target lacks, so that each arrives exactly once.

    Returns the number of the last, and whether the source has lost records that it had sent before. It has then
    been put back from a copy, and its numbers mean other records now, so the whole chain is compared.
    """
    note, chains, rolled_back = cursor_note(source.identity, host), source.audit.chains, False
    while True:
        cursor = Cursor(*target.notes.get(note) or (0, None, ""))
        with source.database.reading() as connection:
            start = chains.ends(connection, host).pruned
            if cursor.number > start:
                there = chains.event(connection, host, cursor.number)
                if there and cursor.event in {None, there["id"]}:
                    start = cursor.number
                else:
                    rolled_back = True
            records = list(islice(chains.after(connection, host, start), TURN_ROWS))
        if not records:
            return start, rolled_back
        events = [json.loads(payload) for _, payload in records]
        horizon = target.audit.pruned_before() if rolled_back else ""
        with target.database.writing() as connection:
            known = recorded_at(connection, [event["time"] for event in events])
            lacking = [
                payload
                for (_, payload), event in zip(records, events, strict=True)
                if event["id"] not in known and event["time"] >= horizon
            ]
            target.audit.chains.extend(connection, host, target.audit.chains.ends(connection, host), lacking)
            target.notes.write(connection, note, Cursor(records[-1][0], events[-1]["id"], events[-1]["time"]))


def copy_trail(source: Records, target: Records) -> None:
    """Append every record that the target lacks."""
    with source.database.reading() as connection:
        hosts = source.audit.chains.hosts(connection)
    for host in sorted(hosts):
        copy_chain(source, target, host)


def unsealed(
    connection: sa.Connection, which: sa.ColumnElement[bool], table: sa.Table, source: Database
) -> Rows:
    """Some rows of a table, each with its sealed value in the clear."""
    rows = connection.execute(table.select().where(which)).mappings()
    return [
        {**row, "sealed": source.vault.unseal(label(table, row["person"]), row["sealed"])} for row in rows
    ]


def insert_sealed(connection: sa.Connection, rows: Rows, table: sa.Table, target: Database) -> None:
    """The reverse of `unsealed`. They are sealed within the transaction, during which the key cannot change."""
    if rows:
        sealed = [
            row | {"sealed": target.vault.seal(label(table, row["person"]), row["sealed"])} for row in rows
        ]
        connection.execute(table.insert(), sealed)


def _theirs(table: sa.Table, ids: Sequence[str]) -> sa.ColumnElement[bool]:
    """These people's rows in a table, but for the traces that a door has heard."""
    theirs = table.c.person.in_(ids)
    return theirs & (table.c.source == "enrolment") if table is schema.traces else theirs
