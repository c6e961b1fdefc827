"""Reaching a site's PostgreSQL."""

from typing import Annotated

import sqlalchemy as sa
from pydantic import AfterValidator, Field
from sqlalchemy.exc import ArgumentError

from heartlatch.extras import require
from heartlatch.settings import File, Id, Settings, read_secret
from heartlatch.store.database import Database
from heartlatch.store.vault import Vault

_LOCAL = {None, "localhost", "127.0.0.1", "::1"}
_PATIENCE = {
    "connect_timeout": 3,
    "tcp_user_timeout": 5000,
    "keepalives_idle": 5,
    # A host that dies while it writes must not keep the others waiting.
    "options": "-c lock_timeout=15s -c idle_in_transaction_session_timeout=60s",
}


def _url(text: str) -> str:
    try:
        url = sa.make_url(text)
    except (ArgumentError, ValueError):
        url = None
    if not url or url.drivername not in {"postgresql", "postgres"}:
        raise ValueError("write it like postgresql://heartlatch@db.example.org/heartlatch")
    if url.password or "password" in url.query:
        raise ValueError("put the password in a file of its own, and name that as password_file")
    return text


class SiteSettings(Settings):
    """The `[site]` table."""

    database: Annotated[str, AfterValidator(_url)]
    key_file: File
    name: Id  # of this host
    password_file: File | None = None
    max_age_hours: float = Field(72, gt=0, le=24 * 90)  # how long doors go on without the database

    def connect(self) -> Database:
        """The database, which is not reached until it is used."""
        return Database(self.engine(), Vault.from_file(self.key_file), self.database)

    def engine(self) -> sa.Engine:
        """The way to the server. One on another machine must prove who it is."""
        require("postgres", "psycopg")
        url = sa.make_url(self.database).set(drivername="postgresql+psycopg")
        if self.password_file:
            url = url.set(password=read_secret(self.password_file))
        tls = {} if url.host in _LOCAL or "sslmode" in url.query else {"sslmode": "verify-full"}
        return sa.create_engine(url, connect_args=_PATIENCE | tls, pool_pre_ping=True, hide_parameters=True)
