"""The switches that tell of a hard-wired release. One, such as a fire panel's contact, may serve many doors."""

import time
from collections.abc import Mapping
from functools import partial

from heartlatch.access.messages import Emergency
from heartlatch.daemon.doors.runner import DoorRunner
from heartlatch.daemon.tasks import Tasks
from heartlatch.drivers.door.gpio import GpioSwitch
from heartlatch.drivers.door.hardware import MqttSwitch
from heartlatch.drivers.door.inputs import read_report
from heartlatch.drivers.mqtt.broker import Handler


class EmergencyInputs:
    """Watches each switch once, and tells all the doors that name it."""

    def __init__(self, doors: Mapping[str, DoorRunner]) -> None:
        self._doors, self._watchers = doors, Tasks()
        self._readings: dict[GpioSwitch | MqttSwitch, bool] = {}

    async def rewire(self) -> dict[str, Handler]:
        """Follow the doors as they are now, and return the topics to listen to."""
        await self.stop()
        switches = {door.settings.emergency for door in self._doors.values()}
        self._readings = {switch: active for switch, active in self._readings.items() if switch in switches}
        for known, active in self._readings.items():
            self._tell(known, active)
        for switch in switches:
            if isinstance(switch, GpioSwitch):
                self._watchers.supervise(
                    f"emergency input {switch.line}", partial(switch.watch, partial(self._tell, switch))
                )
        return {one.topic: partial(self._on_message, one) for one in switches if isinstance(one, MqttSwitch)}

    async def stop(self) -> None:
        """Let go of the GPIO lines."""
        await self._watchers.stop()

    def _on_message(self, switch: MqttSwitch, payload: bytes, _retained: bool) -> None:  # noqa: FBT001
        if (active := MqttSwitch.reading(read_report(payload, "state", time.time()).word)) is not None:
            self._tell(switch, active)

    def _tell(self, switch: GpioSwitch | MqttSwitch, active: bool) -> None:  # noqa: FBT001
        self._readings[switch] = active
        for door in self._doors.values():
            if door.settings.emergency == switch:
                door.tell(Emergency(active))
