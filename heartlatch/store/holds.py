"""The doors of one host that are held open. Like a lockdown, an early end outlasts any older copy of the store."""

from collections.abc import Container
from datetime import datetime, timedelta
from uuid import uuid4

import sqlalchemy as sa

from heartlatch.access.events import admin_act, changes_between, timestamp
from heartlatch.access.revocations import Kind, Revocation
from heartlatch.access.rules import Hold
from heartlatch.errors import FieldError, NotFoundError, StoreError
from heartlatch.store.audit import Audit
from heartlatch.store.database import Database
from heartlatch.store.notes import HOLDS, Notes, SavedHold
from heartlatch.store.revocations import Revocations

LONGEST_HOLD = timedelta(days=7)


class Holds:
    """A hold is void once its door has had another lockdown, even if no daemon was running to see that."""

    def __init__(self, database: Database, audit: Audit, revocations: Revocations) -> None:
        self._database, self._notes, self._audit, self._revocations = (
            database,
            Notes(database),
            audit,
            revocations,
        )

    def standing(self) -> dict[str, Hold]:
        """The holds that nobody has ended, by door. Their time may have run out."""
        with self._database.reading() as connection:
            return self._standing(connection)

    def start(self, door: str, until: datetime, actor: str, now: datetime) -> None:
        """Hold a door open for an operator."""
        if not now < until <= now + LONGEST_HOLD:
            raise FieldError("until", f"A hold ends in the future, and within {LONGEST_HOLD.days} days.")
        with self._database.writing(revise=True) as connection:
            if self._in_lockdown(connection, door):
                raise StoreError(f"Door {door} is in lockdown. End that first.")
            self._replace(connection, door, Hold(uuid4().hex, until, scheduled=False), actor, now)

    def start_scheduled(self, door: str, until: datetime, now: datetime) -> None:
        """Hold a door open for its hours, unless it is held or shut, or an operator has overruled those hours."""
        with self._database.writing(revise=True) as connection:
            old, standing = self._saved(connection).get(door), self._standing(connection).get(door)
            overruled = old and (not old["scheduled"] or old["id"] in self._released(connection))
            if (old and overruled and old["hours_end"] > timestamp(now)) or (
                standing and standing.until >= until
            ):
                return
            if not self._in_lockdown(connection, door):
                self._replace(connection, door, Hold(uuid4().hex, until, scheduled=True), f"door {door}", now)

    def void_scheduled(self, doors: Container[str]) -> None:
        """End the scheduled holds of doors whose `hold_open` has changed, since nobody has earned them anew."""
        if void := [one.id for door, one in self.standing().items() if one.scheduled and door in doors]:
            with self._database.writing(revise=True) as connection:
                for hold_id in void:
                    self._revocations.put(connection, Revocation(Kind.HOLD, value=hold_id))
                kept = {door: one for door, one in self._saved(connection).items() if one["id"] not in void}
                self._notes.write(connection, HOLDS, kept)

    def release(self, door: str, actor: str, now: datetime) -> None:
        """End a door's hold."""
        with self._database.writing(revise=True) as connection:
            if not (hold := self._standing(connection).get(door)) or hold.until <= now:
                raise NotFoundError(f"No door {door!r} is held open. Check the list of doors.")
            self._revocations.put(connection, Revocation(Kind.HOLD, value=hold.id))
            changes = changes_between({"until": timestamp(hold.until)}, {})
            self._audit.append(
                connection, admin_act("release", actor, detail=f"door {door}", changes=changes)
            )

    def _replace(self, connection: sa.Connection, door: str, new: Hold, actor: str, now: datetime) -> None:
        saved, old, until = (
            self._saved(connection),
            self._standing(connection).get(door),
            timestamp(new.until),
        )
        before = {}
        if old and old.until > now:  # or an older copy of the store could bring it back
            self._revocations.put(connection, Revocation(Kind.HOLD, value=old.id))
            before = {"until": timestamp(old.until)}
        hours_end = until if new.scheduled else saved[door]["hours_end"] if door in saved else ""
        saved[door] = SavedHold(
            id=new.id,
            until=until,
            scheduled=new.scheduled,
            hours_end=hours_end,
            lockdowns=self._lockdowns(connection, door),
        )
        self._notes.write(connection, HOLDS, saved)
        changes = changes_between(before, {"until": until})
        self._audit.append(connection, admin_act("hold", actor, detail=f"door {door}", changes=changes))

    def _saved(self, connection: sa.Connection) -> dict[str, SavedHold]:
        return self._notes.read(connection, HOLDS) or {}

    def _standing(self, connection: sa.Connection) -> dict[str, Hold]:
        saved = self._saved(connection)
        released = self._released(connection) if saved else ()
        return {
            door: Hold(one["id"], datetime.fromisoformat(one["until"]), one["scheduled"])
            for door, one in saved.items()
            if one["id"] not in released and one["lockdowns"] == self._lockdowns(connection, door)
        }

    def _released(self, connection: sa.Connection) -> set[str]:
        return {one.value for one in self._revocations.in_force(connection, Kind.HOLD)}

    def _in_lockdown(self, connection: sa.Connection, door: str) -> bool:
        return any(one.value in {door, "*"} for one in self._revocations.lockdowns(connection))

    def _lockdowns(self, connection: sa.Connection, door: str) -> int:
        """How many lockdowns a door has ever had."""
        ever = self._revocations.ever(connection, Kind.LOCKDOWN, Kind.DOOR_LOCKDOWN)
        return sum(one.value in {door, "*"} for one in ever)
