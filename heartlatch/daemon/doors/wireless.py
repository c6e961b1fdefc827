"""The daemon's end of the signed link to a wireless lock, badge reader, exit button or door contact."""

import asyncio
import itertools
import json
import logging
import math
import time
from contextlib import suppress

from heartlatch.access.messages import Fault, Unlock
from heartlatch.daemon.doors.drops import Drops
from heartlatch.daemon.doors.runner import DoorRunner
from heartlatch.daemon.events.publisher import Publisher
from heartlatch.drivers.door.wireless import Report, WirelessDevice, read_report
from heartlatch.drivers.formats import Drop
from heartlatch.drivers.formats.signed import CHALLENGE_LIFE_S, Challenges, Verifier, sign
from heartlatch.errors import LinkError

_SILENCE_S = 3.0  # six reports
_FIRST_REPORT_S = 15.0  # a device may be waiting to connect again when the daemon starts

log = logging.getLogger(__name__)


class WirelessLink:
    """Passes a device's reports to its door, and is the door's output if the device has a lock."""

    def __init__(
        self, name: str, device: WirelessDevice, publisher: Publisher, challenges: Challenges
    ) -> None:
        self.name, self.device, self._publisher = name, device, publisher
        self._verifier = Verifier(device.key_file.secret, device.report_topic, challenges, time.monotonic())
        self._challenge, self._challenged = b"", -math.inf  # the device's latest, and when it came
        self._greeted = asyncio.Event()  # by its first challenge
        self._withdrawn = False  # whether the door has locked since its latest unlock
        self._counter = itertools.count()
        self._unconfirmed: dict[str, asyncio.Event] = {}  # by the id of the unlock
        self._heard, self._silent = asyncio.Event(), False
        self._dropped = Drops()

    async def unlock(self, command: Unlock) -> None:
        """Send the command, and wait for the lock to say that it has obeyed."""
        self._withdrawn = False
        if not self._challenge:  # as after a reload, until the device's next report
            with suppress(TimeoutError):
                await asyncio.wait_for(self._greeted.wait(), command.deadline - time.monotonic())
        if self._withdrawn or time.monotonic() > command.deadline:
            raise LinkError(self._silence)
        self._send({"id": command.id, "seconds": command.seconds})
        self._unconfirmed[command.id] = confirmed = asyncio.Event()
        try:
            await asyncio.wait_for(confirmed.wait(), CHALLENGE_LIFE_S)
        except TimeoutError:
            raise LinkError(
                f"The lock on {self.device.topic} did not confirm the unlock. Check its link and the broker's ACL."
            ) from None
        finally:
            del self._unconfirmed[command.id]

    async def lock(self) -> None:
        """End the unlock early. If this is lost, the lock's own timer ends it."""
        self._withdrawn = True
        self._send({"seconds": 0})

    async def watch(self, door: DoorRunner) -> None:
        """Raise an alarm whenever the device falls silent."""
        patience = _FIRST_REPORT_S
        while True:
            try:
                await asyncio.wait_for(self._heard.wait(), patience)
            except TimeoutError:
                self._silent = True
                door.tell(Fault(self.name, self._silence))
                await self._heard.wait()
            self._heard.clear()
            patience = _SILENCE_S

    def on_message(self, door: DoorRunner, message: bytes, retained: bool) -> None:  # noqa: FBT001
        """Take a message from the device's topic."""
        for part in () if retained else self._verifier.open(message, time.monotonic()):
            if isinstance(part, Drop):
                self._warn(door, part.cause)
            elif (report := read_report(part)) is None:
                self._warn(door, "a signed message that is not a report")
            else:
                self._take(door, report)

    @property
    def _silence(self) -> str:
        return f"No valid report comes from {self.device.topic}. Check its power, its network and its key."

    def _take(self, door: DoorRunner, report: Report) -> None:
        has = self.device.has
        self._heard.set()
        if self._silent:
            self._silent = False
            door.tell(Fault(self.name, None))
        if "challenge" in report:
            self._challenge, self._challenged = report["challenge"].encode(), time.monotonic()
            self._greeted.set()
        if confirmed := self._unconfirmed.get(report.get("opened", "")):
            confirmed.set()
        if "contact" in has and "open" in report:
            door.contact(is_open=report["open"])
        if "exit_button" in has and report.get("exit"):
            door.exit_button(pressed=True)
            door.exit_button(pressed=False)
        if "reader" in has and "badge" in report:
            # The link is not encrypted, so a PIN is taken only where the broker is trusted.
            door.badge(report["badge"], keypad=door.settings.trust_broker)

    def _send(self, command: dict[str, object]) -> None:
        if time.monotonic() - self._challenged > CHALLENGE_LIFE_S:
            raise LinkError(self._silence)
        key, topic, payload = self.device.key_file.secret, self.device.command_topic, json.dumps(command)
        self._publisher.send_now(
            topic, sign(key, topic, self._challenge, next(self._counter), payload.encode())
        )

    def _warn(self, door: DoorRunner, cause: str) -> None:
        if count := self._dropped.note(cause):
            log.warning("door %s: %s: dropped %s (%d so far)", door.name, self.device.topic, cause, count)
