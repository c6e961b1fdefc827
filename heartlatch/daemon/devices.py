"""Joining a door to its outputs, readers and switches."""

from collections.abc import Callable
from functools import partial

from heartlatch.daemon.config import Config
from heartlatch.daemon.door import Door
from heartlatch.daemon.host import Host
from heartlatch.daemon.publisher import Publisher, UnlockTopic
from heartlatch.daemon.sensor import Sensor
from heartlatch.drivers.broker import Handler
from heartlatch.drivers.door.gpio import GpioSwitch
from heartlatch.drivers.door.hardware import MqttSwitch
from heartlatch.drivers.door.output import Output

_MAX_BADGE_BYTES = 64


def build_door(name: str, config: Config, sensor: Sensor, host: Host) -> Door:
    """A door, with a task for each of its devices."""
    settings = config.doors[name]
    outputs: dict[str, Output] = (
        {"mqtt": UnlockTopic(host.publisher)} if config.mqtt and settings.mqtt_unlock else {}
    )
    jobs = {}
    for number, output in enumerate(settings.outputs, 1):
        label = f"{output.type}{number}" if output.type in outputs else output.type
        outputs[label], jobs[label] = output, output.run
    door = Door(name, settings, sensor, outputs, host)
    for number, reader in enumerate(settings.readers, 1):
        jobs[f"reader {number}"] = partial(reader.watch, door.badge)
    if isinstance(settings.contact, GpioSwitch):
        jobs["contact"] = partial(settings.contact.watch, lambda closed: door.lock.contact(not closed))
    if isinstance(settings.exit_button, GpioSwitch):
        door.lock.pressed = True  # one that is found pressed is stuck or miswired, and opens nothing
        jobs["exit button"] = partial(settings.exit_button.watch, door.lock.exit_button)
    for label, job in jobs.items():
        door.lock.tasks.supervise(f"door {name}: {label}", job)
    return door


def door_topics(door: Door, publisher: Publisher) -> dict[str, Handler]:
    """What a door listens to on the broker. A message that is retained or delayed opens nothing."""

    def live(handle: Callable[[bytes], None]) -> Handler:
        return lambda payload, retained: (
            handle(payload) if payload and not retained and publisher.fresh else None
        )

    def badge(payload: bytes) -> None:
        door.badge(payload[:_MAX_BADGE_BYTES].decode(errors="replace").strip().strip('"'))

    def switch(handle: Callable[[bool], None], payload: bytes, *_: bool) -> None:
        if (on := MqttSwitch.reading(payload)) is not None:
            handle(on)

    settings, topics = door.settings, dict[str, Handler]()
    if settings.mode == "verify":
        topics[f"{publisher.prefix}/door/{door.name}/badge"] = live(badge)
    if isinstance(settings.contact, MqttSwitch):
        topics[settings.contact.topic] = partial(switch, door.lock.contact)
    if isinstance(settings.exit_button, MqttSwitch):
        topics[settings.exit_button.topic] = live(partial(switch, door.lock.exit_button))
    return topics
