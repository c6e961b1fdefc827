"""Reaching a site's PostgreSQL."""

import os
from typing import Annotated

import sqlalchemy as sa
from pydantic import AfterValidator, Field
from sqlalchemy.exc import ArgumentError

from heartlatch.extras import require
from heartlatch.settings import File, Id, Settings, read_secret
from heartlatch.store.database import Database
from heartlatch.store.vault import Vault

_LOCAL = {"", "localhost", "127.0.0.1", "::1"}
_DEFAULTS = {"connect_timeout": "3", "tcp_user_timeout": "5000", "keepalives_idle": "5"}
# A host that dies while it writes must not keep the others waiting.
_OPTIONS = "-c lock_timeout=15s -c idle_in_transaction_session_timeout=60s"


def _url(text: str) -> str:
    try:
        url = sa.make_url(text)
    except ArgumentError, ValueError:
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
        """The way to the server, on which every call has a deadline."""
        require("postgres", "psycopg")
        from heartlatch.store.site.deadline import connect_with_deadline

        url = self.url.set(password=read_secret(self.password_file)) if self.password_file else self.url
        engine = sa.create_engine(url, pool_pre_ping=True, hide_parameters=True)
        sa.event.listen(engine, "do_connect", connect_with_deadline)
        return engine

    @property
    def url(self) -> sa.URL:
        """The URL with our defaults, over which its own parameters prevail.

        A server on another machine must prove who it is.
        """
        url = sa.make_url(self.database).set(drivername="postgresql+psycopg")
        tls = {"sslmode": "verify-full"} if self.remote else {}
        options = " ".join([_OPTIONS, *url.normalized_query.get("options", ())])
        return url.set(query=_DEFAULTS | tls | dict(url.query) | {"options": options})

    @property
    def remote(self) -> bool:
        """Whether the server may be on another machine, by any of the ways in which libpq finds one."""
        url = sa.make_url(self.database)
        query = url.normalized_query
        if "service" in query or "PGSERVICE" in os.environ:
            return True
        named = [*filter(None, [url.host]), *query.get("host", ())] or [os.environ.get("PGHOST", "")]
        lists = [*named, *query.get("hostaddr", [os.environ.get("PGHOSTADDR", "")])]
        return not all(_is_local(host) for hosts in lists for host in hosts.split(","))


def _is_local(host: str) -> bool:
    """Whether a host, perhaps with its port, is this machine or a Unix socket."""
    name, _, port = host.rpartition(":")
    return host in _LOCAL or host.startswith(("/", "@")) or (port.isdigit() and name in _LOCAL - {""})
