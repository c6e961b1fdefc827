"""The states that the broker retains: of doors, of sensors, and for Home Assistant."""

import asyncio
import json
import logging
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import islice

from heartlatch.daemon.events.journal import Journal
from heartlatch.daemon.events.refusals import RETRY_S, Refusals
from heartlatch.daemon.tasks import first_to_end
from heartlatch.drivers.mqtt.broker import Connection
from heartlatch.store import Store
from heartlatch.store.notes import retained_note

_BATCH = 32  # topics whose first state is on its way at once

log = logging.getLogger(__name__)


class RetainedStates:
    """Keeps the latest state on each topic, and remembers the topics so that a later run can clear them.

    States go out at QoS 0. A topic's first state on each connection, and its removal, are read back. One that does
    not come back is repeated at QoS 1, so that a refusal is seen.
    """

    def __init__(self, store: Store, journal: Journal, refusals: Refusals) -> None:
        self._journal, self._refusals = journal, refusals
        self._note = retained_note(store.audit.host)
        self._saved = store.notes.get(self._note) or {}
        self._uncleared = dict(self._saved)  # topics that are out of use, each with its part
        self.leftovers = dict(self._saved)  # those of an earlier run that this one has not dealt with
        self._declared: Mapping[str, str] = {}
        self._states: dict[str, object] = {}
        self._changed: set[str] = set()
        self._unconfirmed: dict[str, None] = {}  # a set that keeps its order
        self._new_change, self._new_unconfirmed = asyncio.Event(), asyncio.Event()

    def declare(self, parts: Mapping[str, str]) -> None:
        """Remember these topics, each with the door or the sensor that it is about."""
        self.leftovers = {topic: part for topic, part in self.leftovers.items() if topic not in parts}
        known = {**self._uncleared, **self._declared}
        self._uncleared = {topic: part for topic, part in known.items() if topic not in parts}
        self._declared = parts
        self._save()

    def clear_leftovers(self, *, but_for: Collection[str]) -> None:
        """Remove the `leftovers` from the broker. Those of some parts are only forgotten."""
        leftovers, self.leftovers = self.leftovers, {}
        for topic, part in leftovers.items():
            if part in but_for:
                self._forget(topic)
            else:
                self.retain(topic, None)

    def retain(self, topic: str, state: object | None) -> None:
        """Keep the latest state of something on the broker, now or as soon as it is back. None removes it."""
        if state is None or topic not in self._states:
            self._unconfirmed[topic] = None
            self._new_unconfirmed.set()
        elif state != self._states[topic]:
            self._send_soon(topic)
        self._states[topic] = state

    async def run(self, connection: Connection) -> None:
        """Give a new connection every state, and then each change."""
        self._changed, self._unconfirmed = set(), dict.fromkeys(self._states)
        await first_to_end(self._send_changes(connection), self._confirm(connection))

    def finish(self, connection: Connection) -> None:
        """Send whatever is left, without waiting."""
        self._changed.update(self._unconfirmed)
        self._flush(connection)

    def _send_soon(self, topic: str) -> None:
        self._changed.add(topic)
        self._new_change.set()

    async def _send_changes(self, connection: Connection) -> None:
        while True:
            self._flush(connection)
            await self._new_change.wait()

    def _flush(self, connection: Connection) -> None:
        while self._changed:
            connection.post(topic := self._changed.pop(), self._payload(topic), retain=True)
        self._new_change.clear()

    async def _confirm(self, connection: Connection) -> None:
        while True:
            self._new_unconfirmed.clear()
            if topics := list(islice(filter(self._refusals.due, self._unconfirmed), _BATCH)):
                async with connection.reading_back(topics):
                    await self._send_confirmed(connection, topics)
            else:
                with suppress(TimeoutError):
                    await asyncio.wait_for(
                        self._new_unconfirmed.wait(), RETRY_S if self._unconfirmed else None
                    )

    async def _send_confirmed(self, connection: Connection, topics: Collection[str]) -> None:
        messages = [(topic, self._payload(topic)) for topic in topics]
        missing = []
        for (topic, payload), back in zip(
            messages, await connection.echo(messages, retain=True), strict=True
        ):
            if back:
                self._take_answer(topic, payload, None)
            else:
                missing.append((topic, self._payload(topic)))
        refusals = await connection.offer(missing, retain=True, read_back=True)
        for (topic, payload), refusal in zip(missing, refusals, strict=True):
            self._take_answer(topic, payload, refusal)

    def _take_answer(self, topic: str, payload: str, refusal: str | None) -> None:
        if payload != self._payload(topic):  # a change has overtaken it, so it stays unconfirmed
            return
        if not payload:
            if refusal:  # as after a change of the prefix and the ACL together, which harms no door
                log.warning("broker: an old retained message stays, so clear it by hand. %s", refusal)
            self._forget(topic)
        else:
            self._refusals.note(topic, refusal)
            if not refusal:
                del self._unconfirmed[topic]

    def _payload(self, topic: str) -> str:
        return "" if (state := self._states[topic]) is None else json.dumps(state)

    def _forget(self, topic: str) -> None:
        for known in (self._uncleared, self._states, self._unconfirmed):
            known.pop(topic, None)
        self._changed.discard(topic)
        self._refusals.note(topic, None)
        self._save()

    def _save(self) -> None:
        if (parts := {**self._uncleared, **self._declared}) != self._saved:
            self._saved = parts
            self._journal.note(self._note, lambda: parts)
