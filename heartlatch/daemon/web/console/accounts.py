"""Who may use the console: operators with passwords, and programs with tokens. Only hashes are kept."""

import hashlib
import hmac
import re
import secrets
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime

import sqlalchemy as sa

from heartlatch.access.events import AdminAct, Payload, admin_act, changes_between, timestamp
from heartlatch.access.names import fold
from heartlatch.access.revocations import Kind, Revocation
from heartlatch.actors import Role
from heartlatch.errors import ConfigError, FieldError, NotFoundError, UnconfirmedError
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
    serial: str = ""  # is new with each change of role

    @property
    def mark(self) -> str:
        """What is revoked when the account changes, so that no older copy brings back its secret or its role."""
        return self.digest + self.serial

    def payload(self) -> Payload:
        """What may be shown of it."""
        secret = "password" if self.salt else "token"
        return {"name": self.name, "role": self.role, "secret": secret, "created": self.created}


class Accounts:
    """This host's accounts, in a sealed note. `actor` says who makes a change.

    With `keep_operator`, a change that would leave nobody to manage the accounts at the console is refused.
    """

    def __init__(self, store: Store, *, keep_operator: bool = False) -> None:
        self._store, self._keep_operator = store, keep_operator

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

    def set_password(
        self, name: str, password: str, actor: str, role: Role | None = None, *, new: bool | None = None
    ) -> Account:
        """Add an operator, or give one a new password, which logs them out. `new` insists on one or the other."""
        if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
            raise FieldError(
                "password",
                f"A password has {MIN_PASSWORD} to {MAX_PASSWORD} characters. A few words will do.",
            )
        salt = secrets.token_hex(16)
        account = Account(name, Role.OPERATOR, _now(), salt, _slow_hash(password, salt))
        return self._put(account, role, actor, new=new)

    def issue_token(
        self, name: str, actor: str, role: Role | None = None, *, new: bool | None = None
    ) -> tuple[Account, str]:
        """Add an account for a program, or replace its token. `new` insists on one or the other."""
        token = secrets.token_hex(32)
        account = Account(name, Role.PROGRAM, _now(), "", _quick_hash(token))
        return self._put(account, role, actor, new=new), token

    def set_role(self, name: str, role: Role, actor: str) -> Account:
        """Change an account's role, which logs it out. Its password or token stays as it is."""
        with self._changing("set_account", name, actor) as accounts:
            if (account := _existing(accounts, name)).role is not role:
                accounts[name] = replace(_with_role(account, role), serial=secrets.token_hex(8))
        return accounts[name]

    def remove(self, name: str, actor: str) -> Account:
        """Remove an account, which also ends whatever it has open."""
        with self._changing("remove_account", name, actor) as accounts:
            return accounts.pop(_existing(accounts, name).name)

    def _put(self, account: Account, role: Role | None, actor: str, *, new: bool | None) -> Account:
        """Without a `role`, an account keeps the one that it has, so that a new password never widens it."""
        name = account.name
        if not re.fullmatch(r"[\w.@-]{1,64}", name):
            raise FieldError("name", "An account's name has up to 64 letters, digits and any of . @ - _")
        with self._changing("set_account", name, actor) as accounts:
            if new and (taken := [other for other in accounts if fold(other) == fold(name)]):
                raise FieldError(
                    "name", f"There is already an account called {taken[0]}. Choose another name."
                )
            old = _existing(accounts, name) if new is False else accounts.get(name, account)
            if bool(old.salt) != bool(account.salt):
                raise FieldError(
                    "name", f"{name} has the role {old.role}. Remove it first, or choose another name."
                )
            accounts[name] = _with_role(account, role or old.role)
            if len(accounts) > MAX_ACCOUNTS:
                raise ConfigError(f"There are {MAX_ACCOUNTS} accounts, the limit. Remove one.")
        return accounts[name]

    @contextmanager
    def _changing(self, act: AdminAct, name: str, actor: str) -> Iterator[dict[str, Account]]:
        with self._store.database.writing(revise=True) as connection:
            old = (accounts := self._read(connection)).get(name)
            yield accounts
            if (new := accounts.get(name)) == old:
                return
            if old:
                roles = {one.role for one in accounts.values()}
                if self._keep_operator and old.role is Role.OPERATOR and Role.OPERATOR not in roles:
                    raise UnconfirmedError(
                        f"{name} is the only operator, so nobody could manage the accounts here any more. "
                        "Make someone else an operator first."
                    )
                self._store.revocations.put(connection, Revocation(Kind.ACCOUNT, value=old.mark))
            self._store.notes.write(connection, ACCOUNTS, {key: asdict(one) for key, one in accounts.items()})
            changes = changes_between({"role": old and old.role}, {"role": new and new.role})
            self._store.audit.append(connection, admin_act(act, actor, detail=name, changes=changes))

    def _read(self, connection: sa.Connection) -> dict[str, Account]:
        """An older copy of the store may hold a password, a token or a role that has since been revoked."""
        revoked = {one.value for one in self._store.revocations.in_force(connection, Kind.ACCOUNT)}
        stored = (self._store.notes.read(connection, ACCOUNTS) or {}).values()
        accounts = (Account(**fields | {"role": Role(fields["role"])}) for fields in stored)
        return {one.name: one for one in accounts if one.mark not in revoked}


def _existing(accounts: Mapping[str, Account], name: str) -> Account:
    if name not in accounts:
        raise NotFoundError(
            f"There is no account {name!r}. The accounts are: {', '.join(sorted(accounts)) or 'none'}."
        )
    return accounts[name]


def _with_role(account: Account, role: Role) -> Account:
    if account.salt and role in {Role.PROGRAM, Role.MONITOR}:
        raise FieldError("role", f"The role {role} is only for a token.")
    if not account.salt and role is Role.OPERATOR:
        raise FieldError("role", "A token that may do anything has the role program.")
    return replace(account, role=role)


def _now() -> str:
    return timestamp(datetime.now(UTC))


def _slow_hash(password: str, salt: str) -> str:
    """Scrypt in 16 MiB, which a door's memory can spare, with five passes to make up for it."""
    typed = unicodedata.normalize("NFKC", password).encode(errors="backslashreplace")
    return hashlib.scrypt(typed, salt=salt.encode(), n=2**14, r=8, p=5).hex()


def _quick_hash(token: str) -> str:
    """A token is random and long, so guessing needs no slowing down."""
    return hashlib.sha256(token.encode(errors="backslashreplace")).hexdigest()
