"""Home Assistant's MQTT discovery: each door is a device. Nothing in it can open the door."""

import re
from typing import Any

from heartlatch.daemon.config import Config

_EVENT_TYPES = ["grant", "deny", "exit", "unlock", "hold", "hold_ended", "alarm", "alarm_cleared", "output"]


def discovery(config: Config) -> dict[str, dict[str, Any]]:
    """The retained messages that describe every door, by topic."""
    return {topic: entity for name in config.doors for topic, entity in door_discovery(config, name).items()}


def door_discovery(config: Config, name: str) -> dict[str, dict[str, Any]]:
    """The retained messages that describe one door, by topic."""
    if not (config.mqtt and config.home_assistant):
        return {}
    prefix, door, messages = config.mqtt.prefix, config.doors[name], {}
    device = re.sub(r"[^A-Za-z0-9_-]", "_", f"{prefix}_{name}")
    state, sensor = f"{prefix}/door/{name}/state", f"{prefix}/sensor/{door.sensor}/state"
    entities = {
        "access": {
            "name": "Access",
            "state_topic": f"{prefix}/door/{name}/event",
            "event_types": _EVENT_TYPES,
        },
        "lock": _binary("Lock", "lock", state, "value_json.lock == 'unlocked'"),
        "alarm": _binary("Alarm", "problem", state, "value_json.alarms") | {"json_attributes_topic": state},
        "sensor": _binary("ECG sensor", "connectivity", sensor, "value_json.connected")
        | {"entity_category": "diagnostic", "json_attributes_topic": sensor},
    }
    if door.has("contact"):
        entities["contact"] = _binary(
            "Door", "door", state, "value_json.open", unknown="value_json.open is none"
        )
        entities["forced"] = _binary("Forced open", "tamper", state, "'forced' in value_json.alarms")
        entities["held_open"] = _binary("Held open", "problem", state, "'held_open' in value_json.alarms")
    for key, entity in entities.items():
        component = "event" if key == "access" else "binary_sensor"
        messages[f"{config.home_assistant.prefix}/{component}/{device}/{key}/config"] = entity | {
            "unique_id": f"{device}_{key}",
            "availability_topic": config.status_topic,
            "device": {"identifiers": [device], "name": f"Door {name}", "manufacturer": "heartlatch"},
            "origin": {"name": "heartlatch"},
        }
    return messages


def _binary(name: str, device_class: str, topic: str, condition: str, unknown: str = "") -> dict[str, Any]:
    doubt = f"'None' if {unknown} else " if unknown else ""
    template = f"{{{{ {doubt}'ON' if {condition} else 'OFF' }}}}"
    return {"name": name, "device_class": device_class, "state_topic": topic, "value_template": template}
