"""The tables as they are today. A change here needs a migration, and `VERSION` must name it."""

import sqlalchemy as sa

VERSION = "0003"

metadata = sa.MetaData()


def _owner(*, primary_key: bool = False) -> sa.Column[str]:
    link = sa.ForeignKey("people.id", ondelete="CASCADE")
    return sa.Column(
        "person", sa.String, link, primary_key=primary_key, nullable=False, index=not primary_key
    )


# One row. Every writer updates it first, which makes writers take turns on any database.
head = sa.Table(
    "head",
    metadata,
    sa.Column("revision", sa.String, nullable=False),  # changes with any person or site-wide note
)

people = sa.Table(
    "people",
    metadata,
    sa.Column("id", sa.String, primary_key=True),
    sa.Column("name", sa.String, nullable=False, index=True),
    sa.Column("folded", sa.String, nullable=False, index=True),  # the name, as it is compared
    sa.Column("plain", sa.String, nullable=False, server_default=""),  # and as it is searched
    sa.Column("employee", sa.LargeBinary, unique=True),  # a MAC of their employee number
    sa.Column("secret", sa.LargeBinary, nullable=False),  # sealed; the key to the details in their records
    sa.Column("revision", sa.String, nullable=False),  # changes with the person or their enrolments
    sa.Column("sealed", sa.LargeBinary, nullable=False),
)

# An index over the sealed profiles, for searching. No door reads it.
memberships = sa.Table(
    "memberships",
    metadata,
    _owner(primary_key=True),
    sa.Column("name", sa.String, primary_key=True),
    sa.Column("folded", sa.String, nullable=False, index=True),
    sa.Column("plain", sa.String, nullable=False, server_default=""),
)

# The same for everyone's badges, the lost ones too. A number is a credential, so only its MAC is here.
badges = sa.Table("badges", metadata, sa.Column("mac", sa.LargeBinary, primary_key=True), _owner())

# The names in doors' allow lists, which the audit trail knows only by their digests.
listed_names = sa.Table(
    "listed_names",
    metadata,
    sa.Column("digest", sa.String, primary_key=True),
    sa.Column("name", sa.String, nullable=False),
)

enrolments = sa.Table(
    "enrolments",
    metadata,
    sa.Column("id", sa.String, primary_key=True),
    _owner(),
    sa.Column("created", sa.String, nullable=False),
    sa.Column("sensor", sa.String, nullable=False),
    sa.Column("beats", sa.Integer, nullable=False),
    sa.Column("adapted", sa.Boolean, nullable=False),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
)

# What a matcher has derived from a person's enrolments. Any row may be lost.
templates = sa.Table(
    "templates",
    metadata,
    _owner(primary_key=True),
    sa.Column("matcher", sa.String, nullable=False),
    sa.Column("revision", sa.String, nullable=False),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
)

# The replay guard's memory of signals that were heard before.
traces = sa.Table(
    "traces",
    metadata,
    sa.Column("id", sa.String, primary_key=True),
    _owner(),
    sa.Column("serial", sa.BigInteger, nullable=False, index=True),  # rises with every row that is written
    sa.Column("source", sa.String, nullable=False),  # "enrolment", "door", or "site" for any host's doors
    sa.Column("sealed", sa.LargeBinary, nullable=False),
)

# The names of those who left without being erased, as when a restore undid their enrolment.
removed = sa.Table(
    "removed",
    metadata,
    sa.Column("id", sa.String, primary_key=True),
    sa.Column("name", sa.String, nullable=False),
    sa.Column("folded", sa.String, nullable=False),
)

# What operators have taken away. A row outlives its person, and is never deleted.
revocations = sa.Table(
    "revocations",
    metadata,
    sa.Column("id", sa.String, primary_key=True),
    sa.Column("kind", sa.String, nullable=False, index=True),
    sa.Column("person_id", sa.String, index=True),
    sa.Column("lifted", sa.Boolean, nullable=False),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
)

# A record holds a person's id and never their name, so erasing them changes no record.
audit = sa.Table(
    "audit",
    metadata,
    sa.Column("host", sa.String, primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("time", sa.String, nullable=False, index=True),
    sa.Column("event_type", sa.String, nullable=False),
    sa.Column("door", sa.String),
    sa.Column("person_id", sa.String),
    sa.Column("payload", sa.String, nullable=False),
    sa.Column("mac", sa.LargeBinary, nullable=False),
    *(sa.Index(f"ix_audit_{column}", column, "time") for column in ("door", "person_id")),
    sa.Index("ix_audit_event_type", "event_type", "time", "door"),
)

notes = sa.Table(
    "notes",
    metadata,
    sa.Column("name", sa.String, primary_key=True),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
)
