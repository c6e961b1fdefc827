"""Who may use the console: operators with passwords, and programs with tokens. Only hashes are kept."""

import hashlib
import hmac
import re
import secrets
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime

import sqlalchemy as sa

from heartlatch.access.events import AdminAct, Payload, admin_act, changes_between, timestamp
from heartlatch.access.revocations import Kind, Revocation
from heartlatch.actors import Role
from heartlatch.errors import ConfigError, NotFoundError
from heartlatch.store import Store
from heartlatch.store.notes import ACCOUNTS

MIN_PASSWORD, MAX_PASSWORD = 12, 256
MAX_ACCOUNTS = 200


@dataclass(frozen=True, slots=True)
class Account:
    """A name, and the hash of its password or token."""

    name: str
    role: Role
    created: str
    salt: str  # a token has none
    digest: str

    def payload(self) -> Payload:
        """What may be shown of it."""
        return {"name": self.name, "role": self.role, "created": self.created}


class Accounts:
    """This host's accounts, in a sealed note. `actor` says who makes a change."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def listing(self) -> list[Account]:
        """All of them, by name."""
        with self._store.database.reading() as connection:
            return [account for _, account in sorted(self._read(connection).items())]

    def with_password(self, name: str, password: str) -> Account | None:
        """The operator, if the password is theirs. It takes as long when there is no such operator."""
        account = next((one for one in self.listing() if one.name == name and one.salt), None)
        digest = _slow_hash(password, account.salt if account else "")
        return account if account and hmac.compare_digest(digest, account.digest) else None

    def with_token(self, token: str) -> Account | None:
        """The account that was given this token."""
        digest = _quick_hash(token)
        return next((one for one in self.listing() if hmac.compare_digest(digest, one.digest)), None)

    def set_password(self, name: str, password: str, actor: str, role: Role | None = None) -> Account:
        """Add an operator, or give one a new password, which logs them out."""
        if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
            raise ConfigError(
                f"A password has {MIN_PASSWORD} to {MAX_PASSWORD} characters. A few words will do."
            )
        if role in {Role.PROGRAM, Role.MONITOR}:
            raise ConfigError(f"The role {role} is only for a token.")
        salt = secrets.token_hex(16)
        return self._put(Account(name, Role.OPERATOR, _now(), salt, _slow_hash(password, salt)), role, actor)

    def issue_token(self, name: str, actor: str, role: Role | None = None) -> tuple[Account, str]:
        """Add an account for a program, or replace its token."""
        if role is Role.OPERATOR:
            raise ConfigError("A token that may do anything has the role program.")
        token = secrets.token_hex(32)
        return self._put(Account(name, Role.PROGRAM, _now(), "", _quick_hash(token)), role, actor), token

    def remove(self, name: str, actor: str) -> Account:
        """Remove an account, which also ends whatever it has open."""
        with self._changing("remove_account", name, actor) as accounts:
            if not (account := accounts.pop(name, None)):
                raise NotFoundError(f"There is no account {name!r}. `heartlatch console list` shows them.")
        return account

    def _put(self, account: Account, role: Role | None, actor: str) -> Account:
        """Without a `role`, an account keeps the one that it has, so that a new password never widens it."""
        name = account.name
        if not re.fullmatch(r"[\w.@-]{1,64}", name):
            raise ConfigError("An account's name has up to 64 letters, digits and any of . @ - _")
        with self._changing("set_account", name, actor) as accounts:
            if bool((old := accounts.get(name, account)).salt) != bool(account.salt):
                raise ConfigError(f"{name} has the role {old.role}. Remove it first, or choose another name.")
            accounts[name] = account = replace(account, role=role or old.role)
            if len(accounts) > MAX_ACCOUNTS:
                raise ConfigError(f"There are {MAX_ACCOUNTS} accounts, the limit. Remove one.")
        return account

    @contextmanager
    def _changing(self, act: AdminAct, name: str, actor: str) -> Iterator[dict[str, Account]]:
        with self._store.database.writing(revise=True) as connection:
            old = (accounts := self._read(connection)).get(name)
            yield accounts
            if old:
                self._store.revocations.put(connection, Revocation(Kind.ACCOUNT, value=old.digest))
            self._store.notes.write(connection, ACCOUNTS, {key: asdict(one) for key, one in accounts.items()})
            new = accounts.get(name)
            changes = changes_between({"role": old and old.role}, {"role": new and new.role})
            self._store.audit.append(connection, admin_act(act, actor, detail=name, changes=changes))

    def _read(self, connection: sa.Connection) -> dict[str, Account]:
        """An older copy of the store may hold a password or a token that has since been revoked."""
        revoked = {one.value for one in self._store.revocations.in_force(connection, Kind.ACCOUNT)}
        return {
            name: Account(**fields | {"role": Role(fields["role"])})
            for name, fields in (self._store.notes.read(connection, ACCOUNTS) or {}).items()
            if fields["digest"] not in revoked
        }


def _now() -> str:
    return timestamp(datetime.now(UTC))


def _slow_hash(password: str, salt: str) -> str:
    """Scrypt in 16 MiB, which a door's memory can spare, with five passes to make up for it."""
    typed = unicodedata.normalize("NFKC", password).encode(errors="backslashreplace")
    return hashlib.scrypt(typed, salt=salt.encode(), n=2**14, r=8, p=5).hex()


def _quick_hash(token: str) -> str:
    """A token is random and long, so guessing needs no slowing down."""
    return hashlib.sha256(token.encode(errors="backslashreplace")).hexdigest()
