"""A person may have several badges, and an employee number. Names can be searched without their accents."""

import json

import sqlalchemy as sa
from alembic import context, op

from heartlatch.access.names import plain

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    """Move the badges to a table of their own, which frees their column for the employee numbers."""
    connection, tables = op.get_bind(), sa.MetaData()
    owner = sa.ForeignKey("people.id", ondelete="CASCADE")
    op.create_table(
        "badges",
        sa.Column("mac", sa.LargeBinary, primary_key=True),
        sa.Column("person", sa.String, owner, nullable=False, index=True),
    )
    op.execute("INSERT INTO badges (mac, person) SELECT badge, id FROM people WHERE badge IS NOT NULL")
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
    _count_failures_by_badge(
        connection, tables.tables["people"], sa.Table("notes", tables, autoload_with=connection)
    )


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
            lockouts[f"badge/{name} 0 {badge}"] = [*failures, ""]
    sealed = vault.seal("note lockouts", json.dumps(lockouts).encode())
    connection.execute(notes.update().filter_by(name="lockouts").values(sealed=sealed))
