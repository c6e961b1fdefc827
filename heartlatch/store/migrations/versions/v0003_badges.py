"""A person may have several badges, and an employee number. Names can be searched without their accents."""

import json
import logging
from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import context, op

from heartlatch.access.names import plain
from heartlatch.access.people import badge_number

revision = "0003"
down_revision = "0002"

log = logging.getLogger(__name__)


def upgrade() -> None:
    """Move the badges to a table of their own, which frees their column for the employee numbers."""
    connection, tables = op.get_bind(), sa.MetaData()
    owner = sa.ForeignKey("people.id", ondelete="CASCADE")
    op.create_table(
        "badges",
        sa.Column("mac", sa.LargeBinary, primary_key=True),
        sa.Column("person", sa.String, owner, nullable=False, index=True),
    )
    op.execute("UPDATE people SET badge = NULL")
    op.execute("ALTER TABLE people RENAME COLUMN badge TO employee")
    op.create_table(
        "listed_names",
        sa.Column("digest", sa.String, primary_key=True),
        sa.Column("name", sa.String, nullable=False),
    )
    for name in ("people", "memberships"):
        op.add_column(name, sa.Column("plain", sa.String, nullable=False, server_default=""))
        table = sa.Table(name, tables, autoload_with=connection)
        update = table.update().where(table.c.folded == sa.bindparam("key"))
        if keys := connection.scalars(sa.select(table.c.folded).distinct()).all():
            connection.execute(update, [{"key": key, "plain": plain(key)} for key in keys])
    tables.reflect(connection, only=["badges", "notes"])
    _index_badges(connection, *(tables.tables[name] for name in ("people", "badges", "notes")))
    _count_failures_by_badge(connection, tables.tables["people"], tables.tables["notes"])


def _index_badges(connection: sa.Connection, people: sa.Table, badges: sa.Table, notes: sa.Table) -> None:
    """The separators in a UID no longer count. A badge that several people would now share is left to none of them."""
    vault, holders = context.config.attributes["vault"], defaultdict[str, list[dict[str, Any]]](list)
    for person_id, sealed in connection.execute(sa.select(people.c.id, people.c.sealed)):
        if (profile := json.loads(vault.unseal(f"people of {person_id}", sealed)))["badge"]:
            holders[badge_number(profile["badge"])].append(profile)
    rows, shared = [], []
    for number, profiles in holders.items():
        if len(profiles) == 1:
            rows.append({"mac": vault.sign(f"badge {number}".encode()), "person": profiles[0]["id"]})
            continue
        log.warning(
            "%s had one badge in different spellings, so it was taken from each. Give each a badge of their own.",
            " and ".join(sorted(profile["name"] for profile in profiles)),
        )
        for profile in profiles:
            sealed = vault.seal(f"people of {profile['id']}", json.dumps(profile | {"badge": None}).encode())
            connection.execute(people.update().filter_by(id=profile["id"]).values(sealed=sealed))
            shared.append(profile["id"])
    if rows:
        connection.execute(badges.insert(), rows)
    if shared:  # for `doctor`
        sealed = vault.seal("note shared badges", json.dumps(shared).encode())
        connection.execute(notes.insert().values(name="shared badges", sealed=sealed))


def _count_failures_by_badge(connection: sa.Connection, people: sa.Table, notes: sa.Table) -> None:
    """A lockout that is running goes on."""
    vault, lockouts = context.config.attributes["vault"], {}
    if not (sealed := connection.scalar(sa.select(notes.c.sealed).filter_by(name="lockouts"))):
        return
    for subject, failures in (json.loads(vault.unseal("note lockouts", sealed)) or {}).items():
        kind, name = subject.split("/", 1)
        if kind == "door":
            lockouts[subject] = [*failures, name]
        elif profile := connection.scalar(sa.select(people.c.sealed).filter_by(id=name)):
            badge = json.loads(vault.unseal(f"people of {name}", profile))["badge"]
            lockouts[f"badge/{name} 0 {badge and badge_number(badge)}"] = [*failures, ""]
    sealed = vault.seal("note lockouts", json.dumps(lockouts).encode())
    connection.execute(notes.update().filter_by(name="lockouts").values(sealed=sealed))
