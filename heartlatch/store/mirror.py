"""Copying people from one database to another, sealed anew under the other's key."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from heartlatch.store import schema
from heartlatch.store.database import Database, label

_BATCH = 100  # people in one query, and in one turn at a lock that doors also need
_TABLES = (schema.people, schema.memberships, schema.enrolments, schema.templates, schema.traces)

Rows = list[dict[str, Any]]


def revisions(connection: sa.Connection) -> dict[str, str]:
    """Each person's revision."""
    return dict(connection.execute(sa.select(schema.people.c.name, schema.people.c.revision)).all())


def batches(names: Sequence[str]) -> Iterator[Sequence[str]]:
    """The names, a query's worth at a time."""
    return (names[start : start + _BATCH] for start in range(0, len(names), _BATCH))


def mirror_people(source: Database, target: Database, *, remove: bool = True) -> int:
    """Copy whoever differs, and remove whoever the source lacks. Returns how many people that touched.

    The target is never locked while the source is being read, so a source that hangs holds up no door.
    """
    with source.reading() as connection:
        theirs = revisions(connection)
    with target.reading() as connection:
        ours = revisions(connection)
    gone = sorted(ours.keys() - theirs.keys()) if remove else []
    changed = sorted(
        (name for name in theirs if theirs[name] != ours.get(name)), key=lambda name: name not in ours
    )
    for names in batches(gone):
        with target.writing(revise=True) as connection:
            connection.execute(schema.people.delete().where(schema.people.c.name.in_(names)))
    for names in batches(changed):
        with source.reading() as connection:
            rows = {
                table: resealed(connection, _theirs(table, names), table, source, target) for table in _TABLES
            }
        with target.writing(revise=True) as connection:
            _write(connection, rows)
    if gone or ours.keys() & changed:
        target.scrub(patience=0.2)
    return len(gone) + len(changed)


def resealed(
    connection: sa.Connection,
    which: sa.ColumnElement[bool],
    table: sa.Table,
    source: Database,
    target: Database,
) -> Rows:
    """Some rows of a table in the source, ready for the target."""
    rows = [dict(row) for row in connection.execute(table.select().where(which)).mappings()]
    for row in rows if "sealed" in table.c else ():
        bound = label(table, row.get("person") or row["name"])
        row["sealed"] = target.vault.seal(bound, source.vault.unseal(bound, row["sealed"]))
    return rows


def _theirs(table: sa.Table, names: Sequence[str]) -> sa.ColumnElement[bool]:
    """These people's rows in a table, but for the traces that a door has heard."""
    theirs = table.c.get("person", schema.people.c.name).in_(names)
    return theirs & (table.c.source == "enrolment") if table is schema.traces else theirs


def _write(connection: sa.Connection, rows: dict[sa.Table, Rows]) -> None:
    people, names = schema.people, [row["name"] for row in rows[schema.people]]
    badges = [row["badge"] for row in rows[people] if row["badge"]]  # which may have changed hands
    connection.execute(people.update().where(people.c.badge.in_(badges)).values(badge=None))
    for row in rows[people]:
        if not connection.execute(people.update().where(people.c.name == row["name"]), row).rowcount:
            connection.execute(people.insert(), row)
    for table in _TABLES[1:]:
        connection.execute(table.delete().where(_theirs(table, names)))
        if rows[table]:
            connection.execute(table.insert(), rows[table])
