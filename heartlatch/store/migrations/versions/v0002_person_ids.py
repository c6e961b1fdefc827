"""People get ids, badge numbers and names leave the readable parts, and revocations get a table.

Each audit record is written again with an id for its name and without its heart rate, and signed anew only if
its old signature was sound. A site and its hosts are migrated apart, so every id is derived and none is random.
"""

import base64
import hashlib
import json
import logging
import math
from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import context, op

from heartlatch.access.names import fold
from heartlatch.store.database import PersonIds
from heartlatch.store.migrations.history import Act, Bearer, History, new_name
from heartlatch.store.vault import Vault

revision = "0002"
down_revision = "0001"

_REBUILT = ("audit", "traces", "templates", "enrolments", "memberships", "people")
_ROWS = 2000  # at a time
_REPORT_ROWS = 100_000

log = logging.getLogger(__name__)


def upgrade() -> None:
    """Build the new tables beside the old ones, fill them, and drop the old ones."""
    connection, old = op.get_bind(), sa.MetaData()
    if connection.dialect.name == "postgresql":
        op.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
    for name in _REBUILT:
        for index in sa.inspect(connection).get_indexes(name):
            if str(index["name"]).startswith("ix_"):
                op.drop_index(str(index["name"]), name)
        op.rename_table(name, f"old_{name}")
    _create_tables()
    old.reflect(connection)
    attributes = context.config.attributes
    _Conversion(connection, old.tables, attributes["vault"], attributes["newer"]).run()
    for name in _REBUILT:
        op.drop_table(f"old_{name}")
    op.create_index("ix_audit_time", "audit", ["time"])
    op.create_index("ix_audit_event_type", "audit", ["event_type", "time", "door"])
    for column in ("door", "person_id"):
        op.create_index(f"ix_audit_{column}", "audit", [column, "time"])


def _create_tables() -> None:
    def text(*names: str, index: bool = False) -> list[sa.Column[str]]:
        return [sa.Column(name, sa.String, nullable=False, index=index) for name in names]

    def required(name: str, kind: type[sa.types.TypeEngine[Any]], *, index: bool = False) -> sa.Column[Any]:
        return sa.Column(name, kind, nullable=False, index=index, autoincrement=False)

    def sealed(table: str, *columns: sa.schema.SchemaItem) -> None:
        op.create_table(table, *columns, required("sealed", sa.LargeBinary))

    def owner() -> sa.ForeignKeyConstraint:
        return sa.ForeignKeyConstraint(["person"], ["people.id"], ondelete="CASCADE")

    key = sa.PrimaryKeyConstraint
    secrets = sa.Column("badge", sa.LargeBinary, unique=True), required("secret", sa.LargeBinary)
    sealed("people", *text("id", "revision"), *text("name", "folded", index=True), *secrets, key("id"))
    op.create_table(
        "memberships", *text("person", "name"), *text("folded", index=True), key("person", "name"), owner()
    )
    counts = required("beats", sa.Integer), required("adapted", sa.Boolean)
    sealed(
        "enrolments",
        *text("id", "created", "sensor"),
        *text("person", index=True),
        *counts,
        key("id"),
        owner(),
    )
    sealed("templates", *text("person", "matcher", "revision"), key("person"), owner())
    serial = required("serial", sa.BigInteger, index=True)
    sealed("traces", *text("id", "source"), *text("person", index=True), serial, key("id"), owner())
    about = sa.Column("person_id", sa.String, index=True), required("lifted", sa.Boolean)
    sealed("revocations", *text("id"), *text("kind", index=True), *about, key("id"))
    op.create_table("removed", *text("id", "name", "folded"), key("id"))
    op.create_table(
        "audit",
        *text("host", "time", "event_type", "payload"),
        required("number", sa.BigInteger),
        sa.Column("door", sa.String),
        sa.Column("person_id", sa.String),
        required("mac", sa.LargeBinary),
        key("host", "number"),
    )


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _event(payload: str) -> dict[str, Any] | None:
    """A record's event, or None if someone has ruined it."""
    try:
        event = json.loads(payload)
        return (
            event
            if all(isinstance(event[key], str) for key in ("id", "time", "reason")) and "person" in event
            else None
        )
    except ValueError, KeyError, TypeError:
        return None


class _Conversion:
    """The contents of one database."""

    def __init__(self, connection: sa.Connection, tables: Any, vault: Vault, newer: PersonIds) -> None:  # noqa: ANN401
        self._connection, self._tables, self._vault, self._newer = connection, tables, vault, newer
        self._notes: dict[str, Any] = {
            name: json.loads(vault.unseal(f"note {name}", sealed))
            for name, sealed in connection.execute(sa.select(tables["notes"].c["name", "sealed"]))
        }
        self._member = bool(self._notes.get("site"))  # of a site, whose database has the revocations
        audit = tables["old_audit"]
        query = sa.select(audit.c.host, audit.c.payload).filter_by(event_type="admin")
        rows = connection.execute(query.order_by(audit.c.time, audit.c.number))
        self._history = History([Act(host, event) for host, payload in rows if (event := _event(payload))])
        self._ids: dict[Bearer, str] = {}
        self._present: dict[str, str] = {}  # ids, by name
        self._mentioned: set[str] = set()  # the ids that some record has
        self._secrets: dict[str, bytes] = {}  # by id

    def run(self) -> None:
        """Fill the new tables, and bring the notes up to date."""
        self._people()
        audit = self._tables["old_audit"]
        for host in self._connection.scalars(sa.select(audit.c.host).distinct()).all():
            self._chain(host)
        if not self._member:
            self._departures()
        self._other_notes()
        self._connection.execute(self._tables["notes"].delete())
        for name, value in self._notes.items():
            self._insert(
                "notes",
                {"name": name, "sealed": self._vault.seal(f"note {name}", json.dumps(value).encode())},
            )
        self._connection.execute(self._tables["head"].update().values(revision=_hash(repr(self._notes))))

    def _people(self) -> None:
        people, owned = self._tables["old_people"], defaultdict[str, list[tuple[str, str]]](list)
        for table in (
            "enrolments",
            "traces",
        ):  # their indexes were dropped, so that the new ones could be made
            op.create_index(f"old_{table}_person", f"old_{table}", ["person"])
        entries = self._tables["old_enrolments"]
        query = sa.select(entries.c["person", "created", "id"]).filter_by(adapted=False)
        for name, created, entry in self._connection.execute(query.order_by(entries.c.created, entries.c.id)):
            owned[name].append((created, entry))
        for row in self._connection.execute(people.select()).all():
            whole = "pulled" not in self._notes
            bearers = self._history.place(row.name, [created for created, _ in owned[row.name]], whole=whole)
            events = {event: time for one in bearers for event, time in [*one.events.items()][-1:]}
            known = self._newer(events.values())
            agreed = next(
                (id_ for event in events if (id_ := known.get(event)) and id_ not in self._secrets), None
            )
            person_id = agreed or _hash(f"person {owned[row.name][0][1] if owned[row.name] else row.name}")
            self._ids |= dict.fromkeys(bearers, person_id)
            self._present[row.name] = person_id
            self._person(row, person_id)

    def _person(self, row: Any, person_id: str) -> None:  # noqa: ANN401
        vault, owned = self._vault, {}
        for table, order in (("enrolments", "created"), ("traces", "serial")):
            old = self._tables[f"old_{table}"]
            found = self._connection.execute(
                old.select().filter_by(person=row.name).order_by(old.c[order])
            ).mappings()
            owned[table] = [
                (dict(one), vault.unseal(f"{table} of {row.name}", one["sealed"])) for one in found
            ]
        oldest = next((content for _, content in owned["enrolments"]), vault.sign(person_id.encode()))
        secret = self._secrets[person_id] = hashlib.sha256(oldest).digest()
        profile = json.loads(vault.unseal(f"people of {row.name}", row.sealed))
        profile |= {"id": person_id, "consents": [{"text": profile["consent"]}] if profile["consent"] else []}
        columns = {
            "id": person_id,
            "name": row.name,
            "folded": fold(row.name),
            "badge": profile["badge"] and vault.sign(f"badge {profile['badge']}".encode()),
            "revision": _hash(f"{row.revision} {self._member}"),  # so that a host takes the site's row anew
            "secret": vault.seal(f"secret of {person_id}", secret),
            "sealed": vault.seal(f"people of {person_id}", json.dumps(profile).encode()),
        }
        self._insert("people", columns)
        self._insert(
            "memberships",
            *({"person": person_id, "name": one, "folded": fold(one)} for one in profile["groups"]),
        )
        for table, rows in owned.items():
            label = f"{table} of {person_id}"
            self._insert(
                table, *(one | {"person": person_id, "sealed": vault.seal(label, data)} for one, data in rows)
            )
        if profile["suspended"] and not self._member:
            self._revoke("suspended", person_id, occasion=row.revision)

    def _chain(self, host: str) -> None:
        audit, ends = self._tables["old_audit"], self._notes.get(f"chain {host}") or {}
        old_mac = new_mac = ends.get("pruned_mac", "")
        query, since, event = (
            audit.select().filter_by(host=host).order_by(audit.c.number).limit(_ROWS),
            -(2**62),
            None,
        )
        while rows := self._connection.execute(query.where(audit.c.number > since)).all():
            known, converted = self._newer({row.time for row in rows}), []
            for row in rows:
                event, mac = _event(row.payload), bytes(row.mac)
                payload, person_id = self._record(host, event, known) if event else (row.payload, None)
                indexed = event and (
                    event["time"],
                    event.get("event_type"),
                    event.get("door"),
                    event["person"] or event.get("claim"),
                )
                signed = mac == self._vault.sign(f"{old_mac} {host} {row.number} {row.payload}".encode())
                if signed and indexed == (row.time, row.event_type, row.door, row.person):
                    mac = self._vault.sign(f"{new_mac} {host} {row.number} {payload}".encode())
                old_mac, new_mac, since = bytes(row.mac).hex(), mac.hex(), row.number
                kept = {key: getattr(row, key) for key in ("host", "number", "time", "event_type", "door")}
                converted.append(kept | {"person_id": person_id, "payload": payload, "mac": mac})
                if row.number % _REPORT_ROWS == 0:
                    log.warning("Upgrading the audit trail: record %d of %s.", row.number, ends.get("last"))
            self._insert("audit", *converted)
        if ends.get("last_mac") == old_mac:
            ends["last_mac"] = new_mac
        if event and host != self._notes["identity"]:  # a site has had this much of a host's chain
            self._notes[f"copied {host} from {host}"] = [since, event["id"], event["time"]]

    def _record(self, host: str, event: dict[str, Any], known: Any) -> tuple[str, str | None]:  # noqa: ANN401
        """A record's new payload, and whom it concerns."""
        seconds = event.get("seconds")
        new = event | {"person": None, "person_id": None, "beats": None}
        new["seconds"] = 5 * math.ceil(seconds / 5) if isinstance(seconds, int | float) else None
        name, person_id = event["person"] or new.pop("claim", None), None
        if name:
            person_id = known.get(event["id"]) or self._id(
                self._history.bearer(host, name, event["time"], event["id"])
            )
            self._mentioned.add(person_id)
            new["person_id" if event["person"] else "claim_id"] = person_id
        if person_id and event.get("event_type") == "admin" and (detail := new.pop("detail", None)):
            if secret := self._secrets.get(person_id):
                detail += f" (was {name})" if event["reason"] == "change" and new_name(event) else ""
                sealed = Vault(secret).seal(event["id"], detail.encode(errors="replace"))
                new["sealed_detail"] = base64.b64encode(sealed).decode()
        elif event["reason"] == "export_audit" and '"person":' in (detail := event.get("detail") or ""):
            new["detail"] = json.dumps(json.loads(detail) | {"person": "someone"})
        return json.dumps(new), person_id

    def _id(self, bearer: Bearer) -> str:
        return self._ids.get(bearer) or _hash(f"departed {bearer.origin}")

    def _departures(self) -> None:
        """Note who is gone, and which names were given up."""
        revoked, kept = set(), {}
        erased = {fold(name) for one in self._history.bearers if one.erased for name in one.names}
        for one in self._history.bearers:
            person_id = self._id(one)
            if one.restored and not (one.present_name or one.events or person_id in self._mentioned):
                continue  # that restore left nobody with this name
            if not one.present_name:
                revoked.add(("erased" if one.erased else "removed", person_id, ""))
                if erased.isdisjoint(map(fold, one.names)) and "pulled" not in self._notes:
                    kept[person_id] = {"id": person_id, "name": one.names[-1], "folded": fold(one.names[-1])}
            former = {fold(name) for name in one.names} - {fold(one.present_name or "")}
            revoked |= {("name", person_id, _hash(name)) for name in former}
        for revocation in revoked:
            self._revoke(*revocation)
        self._insert("removed", *kept.values())

    def _other_notes(self) -> None:
        notes = self._notes
        # In a site a host's own lockdown stays its own, and its copy of the site's may be out of date.
        occasion = str(self._connection.scalar(sa.select(self._tables["head"].c.revision)))
        for door in notes.pop("lockdowns", None) or ():
            self._revoke(
                "lockdown" if door == "*" and not self._member else "door_lockdown", None, door, occasion
            )
        if notes.pop("site lockdowns", None):
            kind = "door_lockdown" if self._member else "lockdown"
            notes["site lockdown"] = [self._revoke(kind, None, "*", f"site {occasion}")]
        lockouts = {}
        for subject, failures in (notes.get("lockouts") or {}).items():
            kind, name = subject.split("/", 1)
            if key := name if kind == "door" else self._present.get(name):
                lockouts[f"{kind}/{key}"] = failures
        notes["lockouts"] = lockouts
        notes["claims"] = {name: {"has": parts} for name, parts in (notes.pop("hosts", None) or {}).items()}
        notes["just migrated"] = bool(self._present) and not self._member
        if self._member:  # so that its doors work even if the site is away when the daemon starts
            notes["claim"] = {"inherited": True}

    def _revoke(self, kind: str, person_id: str | None, value: str = "", occasion: str = "") -> str:
        keys = {
            "id": _hash(f"{kind} {person_id} {value} {occasion}"),
            "kind": kind,
            "person_id": person_id,
            "lifted": False,
        }
        sealed = self._vault.seal(f"revocation {keys['id']}", json.dumps(keys | {"value": value}).encode())
        self._insert("revocations", keys | {"sealed": sealed})
        return str(keys["id"])

    def _insert(self, table: str, *rows: dict[str, Any]) -> None:
        if rows:
            self._connection.execute(self._tables[table].insert(), list(rows))
