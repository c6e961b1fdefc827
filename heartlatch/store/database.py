"""Transactions and schema versions, on any database that SQLAlchemy speaks."""

import json
import sqlite3
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from uuid import uuid4

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from heartlatch.errors import DamagedStoreError, SiteAwayError, StoreError
from heartlatch.store import schema
from heartlatch.store.vault import Vault

_TAKE_TURN = schema.head.update().values(revision=schema.head.c.revision)
_IDENTITY = sa.select(schema.notes.c.sealed).filter_by(name="identity")
_BUSY_S = 10.0
_LONG_CALL_S = 1800.0
_OTHER_KEY = (
    "If the site's key was rotated, copy its file from the host that did that. "
    "If the database is from a dump made before a rotation, run `heartlatch site recover`."
)
_PRAGMAS = (
    "journal_mode = WAL",  # readers never hold up a door's audit record
    "synchronous = FULL",  # what was committed survives a power cut
    "secure_delete = ON",
    "foreign_keys = ON",
)


call_seconds = ContextVar("call_seconds", default=5.0)
"""How long a database server may take over one call."""

type PersonIds = Callable[[Collection[str]], Mapping[str, str | None]]
"""Takes times, and gives the person's id of each audit record of those times, by the id of its event."""


@contextmanager
def long_calls() -> Iterator[None]:
    """Allow a server the time that a call over a whole audit trail takes."""
    token = call_seconds.set(_LONG_CALL_S)
    try:
        yield
    finally:
        call_seconds.reset(token)


def inode(file: Path) -> tuple[int, int] | None:
    """Which file is at a path now, if any."""
    try:
        found = file.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino


def sqlite_engine(file: Path) -> sa.Engine:
    """An engine on the file that is there now. It never makes one, and never moves on to another one."""
    original = inode(file)

    def connect() -> sqlite3.Connection:
        if inode(file) != original:
            raise sqlite3.OperationalError("its file was replaced or removed")
        uri = f"{file.absolute().as_uri()}?mode=rw"
        connection = sqlite3.connect(
            uri, timeout=_BUSY_S, uri=True, isolation_level=None, check_same_thread=False
        )
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
        return connection

    return _engine_on(connect, sa.QueuePool)


def memory_engine() -> sa.Engine:
    """An engine on a new database that is only in memory, for one thread at a time."""
    connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA foreign_keys = ON")
    return _engine_on(lambda: connection, sa.StaticPool)


def _engine_on(connect: Callable[[], sqlite3.Connection], pool: type[sa.Pool]) -> sa.Engine:
    engine = sa.create_engine("sqlite://", creator=connect, poolclass=pool, hide_parameters=True)
    sa.event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    return engine


def new_revision() -> str:
    """A mark of change. It is random, so that two copies of a store never agree by accident."""
    return uuid4().hex


def label(table: sa.Table, person_id: str) -> str:
    """What a person's sealed row is bound to."""
    return f"{table.name} of {person_id}"


class Database:
    """An engine, and the key to what it holds."""

    def __init__(self, engine: sa.Engine, vault: Vault, name: str) -> None:
        self.engine, self.vault, self.name = engine, vault, name
        self.needs_scrub = False  # whether a scrub is still owed
        self.on_revision: Callable[[], None] = lambda: None  # is called when a revision is made, or is found
        self._local = engine.dialect.name == "sqlite"
        # Whoever has a retired key could forge a server's database, but has no way to a file beside the new key.
        self.takes_retired_keys = self._local
        self._snapshots = (
            engine if self._local else engine.execution_options(isolation_level="REPEATABLE READ")
        )

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """A transaction that sees one state of the store."""
        with self._transaction(self._snapshots) as connection:
            self._follow_key(connection)
            yield connection

    @contextmanager
    def writing(self, *, revise: bool = False) -> Iterator[sa.Connection]:
        """A transaction with no other writer beside it. `revise` tells running daemons to look again."""
        with self._transaction(self.engine) as connection:
            connection.execute(schema.head.update().values(revision=new_revision()) if revise else _TAKE_TURN)
            self._follow_key(connection)  # so that nothing is ever written under a key that was rotated away
            yield connection
        if revise:
            self.on_revision()

    def execute(self, statement: sa.Executable, parameters: Mapping[str, object]) -> None:
        """Run one statement on a server, which commits it without waiting to hear from this host again."""
        with self._transaction(self.engine.execution_options(isolation_level="AUTOCOMMIT")) as connection:
            connection.execute(statement, parameters)

    def revision(self) -> str:
        """A value that differs after any change that a door must honour."""
        with self.reading() as connection:
            return str(connection.scalar(sa.select(schema.head.c.revision)))

    def _follow_key(self, connection: sa.Connection) -> None:
        """Use whichever key of the key file the database is under now, or raise if it has none of them."""
        if sealed := connection.scalar(_IDENTITY):
            try:
                self.vault.follow("note identity", sealed, retired=self.takes_retired_keys)
            except DamagedStoreError as error:
                cause = (
                    f"The store {self.name} does not open: its key is wrong or was rotated, or it is damaged."
                )
                raise DamagedStoreError(cause, error.advice if self._local else _OTHER_KEY) from error

    def identity(self) -> str | None:
        """The name that the database was given when it was made. Reading it proves the key."""
        if not self.version():
            return None
        with self.reading() as connection:
            sealed = connection.scalar(_IDENTITY)
            return sealed and str(json.loads(self.vault.unseal("note identity", sealed)))

    def version(self) -> str | None:
        """The schema version, or None where there is no schema."""
        with self._transaction(self._snapshots) as connection:
            if not sa.inspect(connection).has_table("alembic_version"):
                return None
            return str(connection.scalar(sa.text("SELECT version_num FROM alembic_version")))

    def migrate(self, newer: PersonIds | None = None) -> None:
        """Bring the schema up to date, wholly or not at all.

        `newer` looks into another copy of the same store, with whose ids this one must agree.
        """
        if (version := self.version()) == schema.VERSION:
            return
        if version and version > schema.VERSION:
            raise StoreError(f"The store {self.name} has schema {version}, from a later heartlatch. Upgrade.")
        from alembic import command, config

        with long_calls(), self.writing() if version else self._transaction(self.engine) as connection:
            attributes = {"connection": connection, "vault": self.vault, "newer": newer or (lambda _: {})}
            settings = config.Config(attributes=attributes)
            settings.set_main_option("script_location", "heartlatch.store:migrations")
            command.upgrade(settings, schema.VERSION)
        self.scrub(_BUSY_S)

    def examine(self, *, quick: bool = False) -> None:
        """Read every page and every enrolment of a SQLite database, and raise if any is damaged.

        `quick` does not compare the audit trail with its indexes, which takes seconds once it is long.
        """
        others = (f"integrity_check({name})" for name in schema.metadata.tables if name != "audit")
        with self.reading() as connection:
            for check in ("quick_check(1)", *others) if quick else ("integrity_check(1)",):
                if (finding := connection.exec_driver_sql(f"PRAGMA {check}").scalar()) != "ok":
                    raise DamagedStoreError(f"The store {self.name} is damaged ({finding!r}).")
            table = schema.enrolments
            for person_id, sealed in connection.execute(sa.select(table.c.person, table.c.sealed)):
                self.vault.unseal(label(table, person_id), sealed)

    def scrub(self, patience: float = 0.0) -> bool:
        """Empty SQLite's log, which still holds the pages that a deletion has overwritten.

        That cannot be done while anyone reads, and waiting inside SQLite would keep the doors from writing.
        """
        deadline = time.monotonic() + patience
        while self._local:
            with self.reading() as connection:
                connection.exec_driver_sql("COMMIT")  # a checkpoint cannot run inside a transaction
                connection.exec_driver_sql("PRAGMA busy_timeout = 0")
                try:
                    self.needs_scrub = bool(
                        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
                    )
                finally:
                    connection.exec_driver_sql(f"PRAGMA busy_timeout = {_BUSY_S * 1000:.0f}")
            if not self.needs_scrub or time.monotonic() >= deadline:
                break
            time.sleep(0.05)
        return not self.needs_scrub

    @contextmanager
    def _transaction(self, engine: sa.Engine) -> Iterator[sa.Connection]:
        try:
            with engine.begin() as connection:
                yield connection
        except (DBAPIError, PoolTimeoutError) as error:
            reason = str(getattr(error, "orig", "it does not answer")).splitlines()[0]
            cause = f"The store {self.name} cannot be used: {reason}."
            if not self._local:
                raise SiteAwayError(f"{cause} Check the server.") from error
            advice = "Check the disk and its permissions; if the store is damaged, run `heartlatch restore`."
            raise DamagedStoreError(cause, advice) from error
