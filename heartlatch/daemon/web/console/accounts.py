"""Who may use the console: operators with passwords, and programs with tokens. Only hashes are kept."""

import hashlib
import hmac
import re
import secrets
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any, Literal

import sqlalchemy as sa

from heartlatch.access.events import AdminAct, admin_act, timestamp
from heartlatch.access.revocations import Kind, Revocation
from heartlatch.errors import ConfigError, NotFoundError
from heartlatch.store import Store
from heartlatch.store.notes import ACCOUNTS

MIN_PASSWORD, MAX_PASSWORD = 12, 256
MAX_ACCOUNTS = 200

Role = Literal["operator", "program", "monitor"]
"""An operator logs in. A program may make any call with its token, and a monitor may only read the metrics."""


@dataclass(frozen=True, slots=True)
class Account:
    """A name, and the hash of its password or token."""

    name: str
    role: Role
    created: str
    salt: str
    digest: str


class Accounts:
    """This host's accounts, in a sealed note. `actor` says who makes a change."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def listing(self) -> list[Account]:
        """All of them, by name."""
        with self._store.database.reading() as connection:
            return [Account(**fields) for _, fields in sorted(self._read(connection).items())]

    def with_password(self, name: str, password: str) -> Account | None:
        """The operator, if the password is theirs. It takes as long when there is no such operator."""
        account = next((one for one in self.listing() if (one.name, one.role) == (name, "operator")), None)
        digest = _slow_hash(password, account.salt if account else "")
        return account if account and hmac.compare_digest(digest, account.digest) else None

    def with_token(self, token: str) -> Account | None:
        """The program or monitor that was given this token."""
        digest = _quick_hash(token)
        return next((one for one in self.listing() if hmac.compare_digest(digest, one.digest)), None)

    def set_password(self, name: str, password: str, actor: str) -> None:
        """Add an operator, or give one a new password, which logs them out."""
        if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
            raise ConfigError(
                f"A password has {MIN_PASSWORD} to {MAX_PASSWORD} characters. A few words will do."
            )
        salt = secrets.token_hex(16)
        self._put(Account(name, "operator", _now(), salt, _slow_hash(password, salt)), actor)

    def issue_token(self, name: str, role: Role, actor: str) -> str:
        """Add a program or a monitor, or replace its token."""
        token = secrets.token_hex(32)
        self._put(Account(name, role, _now(), "", _quick_hash(token)), actor)
        return token

    def remove(self, name: str, actor: str) -> None:
        """Remove an account, which also ends whatever it has open."""
        with self._changing("remove_account", name, actor) as accounts:
            if not accounts.pop(name, None):
                raise NotFoundError(f"There is no account {name!r}. `heartlatch console list` shows them.")

    def _put(self, account: Account, actor: str) -> None:
        name = account.name
        if not re.fullmatch(r"[\w.@-]{1,64}", name):
            raise ConfigError("An account's name has up to 64 letters, digits and any of . @ - _")
        with self._changing("set_account", f"{account.role} {name}", actor) as accounts:
            if (role := accounts.get(name, {}).get("role", account.role)) != account.role:
                raise ConfigError(f"{name} has the role {role}. Remove it first, or choose another name.")
            accounts[name] = asdict(account)
            if len(accounts) > MAX_ACCOUNTS:
                raise ConfigError(f"There are {MAX_ACCOUNTS} accounts, the limit. Remove one.")

    @contextmanager
    def _changing(self, act: AdminAct, detail: str, actor: str) -> Iterator[dict[str, Any]]:
        with self._store.database.writing(revise=True) as connection:
            accounts = self._read(connection)
            before = {fields["digest"] for fields in accounts.values()}
            yield accounts
            for digest in before - {fields["digest"] for fields in accounts.values()}:
                self._store.revocations.put(connection, Revocation(Kind.ACCOUNT, value=digest))
            self._store.notes.write(connection, ACCOUNTS, accounts)
            self._store.audit.append(connection, admin_act(act, actor, detail=detail))

    def _read(self, connection: sa.Connection) -> dict[str, Any]:
        """An older copy of the store may hold a password or a token that has since been revoked."""
        revoked = {one.value for one in self._store.revocations.in_force(connection, Kind.ACCOUNT)}
        accounts = self._store.notes.read(connection, ACCOUNTS) or {}
        return {name: fields for name, fields in accounts.items() if fields["digest"] not in revoked}


def _now() -> str:
    return timestamp(datetime.now(UTC))


def _slow_hash(password: str, salt: str) -> str:
    """Scrypt in 16 MiB, which a door's memory can spare, with five passes to make up for it."""
    typed = unicodedata.normalize("NFKC", password).encode(errors="backslashreplace")
    return hashlib.scrypt(typed, salt=salt.encode(), n=2**14, r=8, p=5).hex()


def _quick_hash(token: str) -> str:
    """A token is random and long, so guessing needs no slowing down."""
    return hashlib.sha256(token.encode(errors="backslashreplace")).hexdigest()
