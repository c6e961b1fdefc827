"""Joining a door to its outputs, readers and switches."""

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


def build_door(name: str, config: Config, sensor: Sensor, host: Host, old: Door | None) -> Door:
    """A door, with a task for each of its devices. `old` is what it was before a reload."""
    settings = config.doors[name]
    outputs: dict[str, Output] = (
        {"mqtt": UnlockTopic(host.publisher)} if config.mqtt and settings.mqtt_unlock else {}
    )
    jobs = {}
    for number, output in enumerate(settings.outputs, 1):
        label = f"{output.type}{number}" if output.type in outputs else output.type
        outputs[label], jobs[label] = output, output.run
    door = Door(name, settings, sensor, outputs, host)
    if old:
        contact, button = (
            old.settings.contact == settings.contact,
            old.settings.exit_button == settings.exit_button,
        )
        door.lock.take_over(old.lock, contact=contact, button=button)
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

    def badge(payload: bytes, retained: bool) -> None:  # noqa: FBT001
        if payload and not retained and publisher.fresh:
            door.badge(payload[:_MAX_BADGE_BYTES].decode(errors="replace").strip().strip('"'))

    def contact(payload: bytes, _retained: bool) -> None:  # noqa: FBT001
        if (is_open := MqttSwitch.reading(payload)) is not None:
            door.lock.contact(is_open)

    def exit_button(payload: bytes, retained: bool) -> None:  # noqa: FBT001
        if (pressed := MqttSwitch.reading(payload)) is not None:
            door.lock.exit_button(pressed, live=not retained and publisher.fresh)

    settings, topics = door.settings, dict[str, Handler]()
    if settings.mode == "verify":
        topics[f"{publisher.prefix}/door/{door.name}/badge"] = badge
    if isinstance(settings.contact, MqttSwitch):
        topics[settings.contact.topic] = contact
    if isinstance(settings.exit_button, MqttSwitch):
        topics[settings.exit_button.topic] = exit_button
    return topics
