"""Making one store's people the same as another's. Both have the same key, so rows are copied sealed."""

from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from heartlatch.store import schema

SHARED_NOTES = ("calibration", "lockdowns")
_BATCH = 200  # names in one query


def revisions(connection: sa.Connection) -> dict[str, str]:
    """Each person's revision."""
    return dict(connection.execute(sa.select(schema.people.c.name, schema.people.c.revision)).all())


def batches(names: Sequence[str]) -> Iterator[Sequence[str]]:
    """The names, a query's worth at a time."""
    return (names[start : start + _BATCH] for start in range(0, len(names), _BATCH))


def mirror_people(source: sa.Connection, target: sa.Connection) -> int:
    """Copy whoever differs, and remove whoever the source lacks. Returns how many people that touched."""
    theirs, ours, people = revisions(source), revisions(target), schema.people
    gone, changed = (
        sorted(ours.keys() - theirs.keys()),
        [name for name in theirs if theirs[name] != ours.get(name)],
    )
    for names in batches(gone):
        target.execute(people.delete().where(people.c.name.in_(names)))
    for names in batches(changed):  # first, since badges may have changed hands
        target.execute(people.update().where(people.c.name.in_(names)).values(badge=None))
    for names in batches(changed):
        for row in source.execute(people.select().where(people.c.name.in_(names))).mappings():
            change = (
                people.update().where(people.c.name == row["name"])
                if row["name"] in ours
                else people.insert()
            )
            target.execute(change, dict(row))
        for table in (schema.memberships, schema.enrolments, schema.templates, schema.traces):
            # What the target's own doors have heard stays with it.
            copied = table.c.person.in_(names) & table.c.get("enrolled", sa.true())
            target.execute(table.delete().where(copied))
            if rows := source.execute(table.select().where(copied)).mappings().all():
                target.execute(table.insert(), [dict(row) for row in rows])
    return len(gone) + len(changed)
