"""Which topics a configuration uses, and which doors they serve."""

from collections.abc import Collection

from heartlatch.daemon.config import Config
from heartlatch.daemon.events.home_assistant import door_discovery
from heartlatch.daemon.events.relay import event_topic
from heartlatch.drivers.door.hardware import MqttSwitch
from heartlatch.drivers.sensors import challenge_topic


def retained_topics(config: Config) -> dict[str, str]:
    """The topics on which the broker retains something, each with its part, such as "door front"."""
    if not config.mqtt:
        return {}
    topics = {config.status_topic: ""}
    topics |= {f"{config.mqtt.prefix}/sensor/{name}/state": f"sensor {name}" for name in config.sensors}
    for name in config.doors:
        topics |= dict.fromkeys(
            [_under(config, name, "state"), *door_discovery(config, name)], f"door {name}"
        )
    return topics


def unlock_topics(config: Config) -> list[str]:
    """The topics that open a lock."""
    doors = config.doors if config.mqtt else {}
    return [_under(config, name, "unlock") for name, door in doors.items() if door.mqtt_unlock]


def outgoing_topics(config: Config) -> list[str]:
    """Every other topic that the daemon publishes on."""
    if not config.mqtt:
        return []
    signed = [challenge_topic(config.host_prefix)] if config.signed else []
    signed += [lock.command_topic for door in config.doors.values() for lock in door.wireless_locks.values()]
    events = [event_topic(config.mqtt.prefix, door) for door in (*config.doors, None)]
    return [*retained_topics(config), *events, *signed]


def incoming_topics(config: Config) -> list[str]:
    """The topics that the daemon reads."""
    sensors = [sensor.mqtt for sensor in config.sensors.values() if sensor.mqtt]
    return list(dict.fromkeys(sensors + [topic for door in config.doors for topic in _inputs(config, door)]))


def doors_on(config: Config, topics: Collection[str]) -> dict[str, list[str]]:
    """For each of these topics, the doors that it serves."""
    doors: dict[str, list[str]] = {topic: [] for topic in topics}
    if not (config.mqtt and topics):
        return doors
    for name, door in config.doors.items():
        sensor = config.sensors[door.sensor].mqtt, f"{config.mqtt.prefix}/sensor/{door.sensor}/state"
        elsewhere, own = (
            {*sensor, *_inputs(config, name), *door_discovery(config, name)},
            _under(config, name, ""),
        )
        for topic in topics:
            if topic in elsewhere or topic.startswith(own):
                doors[topic].append(name)
    return doors


def _inputs(config: Config, name: str) -> list[str]:
    """The topics of a door's reader, keypad, switches and wireless devices."""
    door = config.doors[name]
    switches = [
        one.topic for one in (door.contact, door.exit_button, door.emergency) if isinstance(one, MqttSwitch)
    ]
    reports = [device.report_topic for device in door.wireless]
    return [_under(config, name, key) for key in door.unsigned_numbers] + switches + reports


def _under(config: Config, door: str, ending: str) -> str:
    assert config.mqtt  # noqa: S101
    return f"{config.mqtt.prefix}/door/{door}/{ending}"
