"""Proving which topics a login may read and write, without opening a door or misleading a subscriber."""

import asyncio
import json
import secrets
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import batched

from heartlatch.drivers.mqtt.broker import Connection, RefusedError, connect, refusal_of
from heartlatch.drivers.mqtt.dry_run import dry_run
from heartlatch.drivers.mqtt.settings import BrokerSettings
from heartlatch.errors import LinkError

_AT_ONCE = 10  # messages, or connections for dry runs

_NOT_DELIVERED = "The broker takes a message on {}, but does not let this login read it. Check its ACL."
_NO_ECHO = (
    "The broker does not pass on a message on {}. With MQTT 3.1.1 its ACL must let this login both write and read "
    "that topic, and read every topic that the daemon publishes on."
)
_NO_TEST_MESSAGE = (
    "No message came. Run this while the device sends, or let this login write there in the broker's ACL, "
    "so that it can send an empty message to itself."
)
_DAEMON_TELLS = "The running daemon raises an alarm if the broker refuses a state, an event or an unlock."
_NO_ANSWERS = f"With MQTT 3.1.1 a broker does not say whether it takes a message. {_DAEMON_TELLS}"
_PASSES_ON = f"This broker would pass a test message on to the subscribers. {_DAEMON_TELLS}"
_MAY_DELIVER = (
    "A lock might get a test message. Let this login write and read {} in the broker's ACL, "
    "so that it can be shown that the broker withholds one."
)


@dataclass(slots=True)
class Rights:
    """What a login was found to be allowed."""

    read: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)  # sentences
    untried: dict[str, list[str]] = field(default_factory=dict)  # topics, by a sentence that says why

    def leave(self, topics: Collection[str], cause: str) -> None:
        """Note that these topics are neither proven nor refused."""
        if topics:
            self.untried.setdefault(cause, []).extend(topics)


async def try_rights(
    settings: BrokerSettings, *, read: Sequence[str], written: Sequence[str], commands: Sequence[str]
) -> Rights:
    """Try reading some topics, and writing others. Nothing is ever passed on to a topic of `commands`."""
    async with connect(settings) as connection:
        trial = _Trial(settings, connection)
        await trial.try_reading([topic for topic in read if topic not in commands])
        await trial.try_writing(written, commands)
    return trial.rights


class _Trial:
    def __init__(self, settings: BrokerSettings, connection: Connection) -> None:
        self.rights = Rights()
        self._settings, self._connection, self._credentials = settings, connection, settings.credentials()
        self._own_topic = f"{settings.prefix}/doctor"
        self._payload = json.dumps({"id": secrets.token_hex(8), "detail": "A test by heartlatch doctor."})
        self._heard: set[str] = set()
        self._passed_on = False  # whether a dry run has come back

    async def try_reading(self, topics: Sequence[str]) -> None:
        """Only a message that arrives is proof, since Mosquitto grants a subscription that its ACL forbids."""
        connection, rights = self._connection, self.rights
        with suppress(RefusedError):
            await connection.subscribe({one: partial(self._hear, one) for one in (*topics, self._own_topic)})
        unread = connection.unread
        await connection.catch_up()
        taken = set[
            str
        ]()  # an empty message means nothing to a door, and is sent only where nothing has come
        silent = [one for one in (*topics, self._own_topic) if one not in self._heard and one not in unread]
        for batch in batched(silent, _AT_ONCE, strict=False):
            refusals = await connection.offer([(topic, "") for topic in batch])
            taken.update(topic for topic, refusal in zip(batch, refusals, strict=True) if not refusal)
        await connection.catch_up()
        for topic in topics:
            if topic in self._heard:
                rights.read.append(topic)
            elif topic in unread:
                rights.refusals.append(unread[topic])
            elif topic in taken and connection.has_properties:
                rights.refusals.append(_NOT_DELIVERED.format(topic))
            else:
                rights.leave([topic], _NO_TEST_MESSAGE)

    async def try_writing(self, topics: Sequence[str], commands: Sequence[str]) -> None:
        """Make dry runs, after one on a topic of its own has shown that the broker withholds them."""
        rights, own_topic_works = self.rights, self._own_topic in self._heard
        if not self._connection.has_properties:
            if not own_topic_works:
                rights.refusals.append(_NO_ECHO.format(self._own_topic))
            return rights.leave([*topics, *commands], _NO_ANSWERS)
        try:
            refusal = await self._dry_run(self._own_topic)
        except LinkError as error:
            return rights.leave([*topics, *commands], f"{error} {_DAEMON_TELLS}")
        await self._connection.catch_up()
        if self._passed_on:
            return rights.leave([*topics, *commands], _PASSES_ON)
        if refusal or not own_topic_works:
            rights.leave(commands, _MAY_DELIVER.format(self._own_topic))
            commands = ()
        for batch in batched([*topics, *commands], _AT_ONCE, strict=False):
            await asyncio.gather(*map(self._try_writing, batch))
        return None

    async def _try_writing(self, topic: str) -> None:
        try:
            refusal = await self._dry_run(topic)
        except LinkError as error:
            self.rights.leave([topic], f"{error} {_DAEMON_TELLS}")
        else:
            (self.rights.refusals if refusal else self.rights.written).append(refusal or topic)

    async def _dry_run(self, topic: str) -> str | None:
        code = await dry_run(self._settings, self._credentials, topic, self._payload.encode())
        return refusal_of(topic, code) if code else None

    def _hear(self, topic: str, payload: bytes, _retained: bool) -> None:  # noqa: FBT001
        self._heard.add(topic)
        self._passed_on |= payload == self._payload.encode()
