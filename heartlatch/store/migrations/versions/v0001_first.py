"""People, enrolments, the audit trail and notes."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    """Create the tables."""

    def text(*names: str) -> list[sa.Column[str]]:
        return [sa.Column(name, sa.String, nullable=False) for name in names]

    def sealed(table: str, *columns: sa.schema.SchemaItem) -> None:
        op.create_table(table, *columns, sa.Column("sealed", sa.LargeBinary, nullable=False))

    def owner() -> sa.ForeignKeyConstraint:
        return sa.ForeignKeyConstraint(["person"], ["people.name"], ondelete="CASCADE", onupdate="CASCADE")

    key = sa.PrimaryKeyConstraint
    op.bulk_insert(op.create_table("head", *text("revision")), [{"revision": ""}])
    sealed("notes", *text("name"), key("name"))
    sealed("people", *text("name", "revision"), sa.Column("badge", sa.String, unique=True), key("name"))
    op.create_table("memberships", *text("person", "name"), key("person", "name"), owner())
    beats, adapted = (
        sa.Column("beats", sa.Integer, nullable=False),
        sa.Column("adapted", sa.Boolean, nullable=False),
    )
    sealed("enrolments", *text("id", "person", "created", "sensor"), beats, adapted, key("id"), owner())
    sealed("templates", *text("person", "matcher", "revision"), key("person"), owner())
    serial = sa.Column("serial", sa.BigInteger, nullable=False, index=True)
    sealed("traces", *text("id", "person", "source"), serial, key("id"), owner())
    op.create_table(
        "audit",
        *text("host", "time", "event_type", "payload"),
        sa.Column("number", sa.BigInteger, nullable=False, autoincrement=False),
        sa.Column("door", sa.String),
        sa.Column("person", sa.String),
        sa.Column("mac", sa.LargeBinary, nullable=False),
        key("host", "number"),
    )
    for table, column in (
        ("memberships", "name"),
        ("enrolments", "person"),
        ("traces", "person"),
        ("audit", "time"),
    ):
        op.create_index(f"ix_{table}_{column}", table, [column])
    op.create_index("ix_audit_event_type", "audit", ["event_type", "time", "door"])
    for column in ("door", "person"):
        op.create_index(f"ix_audit_{column}", "audit", [column, "time"])
