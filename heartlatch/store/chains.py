"""Keyed hash chains: each audit record's MAC covers the one before it, and both ends are sealed."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import sqlalchemy as sa

from heartlatch.errors import StoreError
from heartlatch.store.notes import CHAINS, Notes, chain_note
from heartlatch.store.schema import audit
from heartlatch.store.vault import Vault

TURN_ROWS = 1000  # in one transaction: so few that no door waits for it


class BrokenChainError(StoreError):
    """The audit trail is not as it was written."""


@dataclass(slots=True)
class Ends:
    """Where a host's chain starts and stops."""

    pruned: int = 0  # the last record that retention removed
    pruned_mac: str = ""
    last: int = 0
    last_mac: str = ""


class Chains:
    """One chain for each host. Every method joins its caller's transaction."""

    def __init__(self, vault: Vault, notes: Notes) -> None:
        self._vault, self._notes = vault, notes

    def hosts(self, connection: sa.Connection) -> set[str]:
        """Every host that has a chain."""
        if not (hosts := self._notes.read(connection, CHAINS)):
            raise BrokenChainError("The list of audit chains was removed.")
        return set(hosts)

    def ends(self, connection: sa.Connection, host: str) -> Ends:
        """A chain's ends."""
        return Ends(**self._notes.read(connection, chain_note(host)) or {})

    def extend(self, connection: sa.Connection, host: str, ends: Ends, payloads: Sequence[str]) -> None:
        """Add records, and move `ends` along."""
        if payloads and ends.last == ends.pruned:  # perhaps its first
            self._notes.write(
                connection, CHAINS, sorted({host, *(self._notes.read(connection, CHAINS) or ())})
            )
        rows = []
        for payload in payloads:
            ends.last += 1
            mac = self._vault.sign(_signed(ends.last_mac, host, ends.last, payload))
            rows.append(_row(host, ends.last, payload, mac))
            ends.last_mac = mac.hex()
        if rows:
            connection.execute(audit.insert(), rows)
            self._notes.write(connection, chain_note(host), asdict(ends))

    def cut(self, connection: sa.Connection, host: str, number: int) -> None:
        """Remove the records up to and including one."""
        ends = self.ends(connection, host)
        ends.pruned, ends.pruned_mac = number, self._mac(connection, host, number)
        connection.execute(audit.delete().where(audit.c.host == host, audit.c.number <= number))
        self._notes.write(connection, chain_note(host), asdict(ends))

    def after(self, connection: sa.Connection, host: str, number: int) -> Iterator[tuple[int, str]]:
        """The numbers and payloads after a record, checked one by one and to the chain's end."""
        ends = self.ends(connection, host)
        mac = ends.pruned_mac if number == ends.pruned else self._mac(connection, host, number)
        query = sa.select(audit).where(audit.c.host == host).order_by(audit.c.number).limit(TURN_ROWS)
        since = number if number > ends.pruned else -(2**62)  # so that a record put back in front is met too
        while rows := connection.execute(query.where(audit.c.number > since)).mappings().all():
            for row in rows:
                since = number = number + 1
                try:
                    signed = self._vault.has_signed(_signed(mac, host, number, row["payload"]), row["mac"])
                    sound = signed and row == _row(host, number, row["payload"], row["mac"])
                except ValueError, KeyError, TypeError:
                    sound = False
                if not sound:
                    raise BrokenChainError(f"Audit record {number} of host {host} was changed or removed.")
                mac = row["mac"].hex()
                yield number, row["payload"]
        if not number or (number, mac) != (ends.last, ends.last_mac):
            raise BrokenChainError(f"The audit records of host {host} from number {number} on were removed.")

    def event(self, connection: sa.Connection, host: str, number: int) -> dict[str, Any] | None:
        """One record as it is stored, if it is there."""
        payload = connection.scalar(sa.select(audit.c.payload).filter_by(host=host, number=number))
        return json.loads(payload) if payload else None

    def _mac(self, connection: sa.Connection, host: str, number: int) -> str:
        return bytes(
            connection.scalar(sa.select(audit.c.mac).filter_by(host=host, number=number)) or b""
        ).hex()


def _signed(previous_mac: str, host: str, number: int, payload: str) -> bytes:
    return f"{previous_mac} {host} {number} {payload}".encode()


def _row(host: str, number: int, payload: str, mac: bytes) -> dict[str, Any]:
    event = json.loads(payload)
    return {
        "host": host,
        "number": number,
        "time": event["time"],
        "event_type": event["event_type"],
        "door": event["door"],
        "person_id": event["person_id"] or event.get("claim_id"),
        "payload": payload,
        "mac": mac,
    }
