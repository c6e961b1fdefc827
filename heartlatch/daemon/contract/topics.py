"""Every MQTT topic, with the type of its payload."""

import re
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict

from pydantic import Field, TypeAdapter

from heartlatch import __version__
from heartlatch.access.events import EventMessage, Payload, documented
from heartlatch.access.messages import DoorState, UnlockMessage
from heartlatch.daemon.contract.schemas import Schemas, shared_schemas
from heartlatch.daemon.doors.sensor import SensorState
from heartlatch.drivers.formats.signed import CHALLENGE_BYTES

_PARAMETERS = {
    "prefix": "The configuration's mqtt.prefix, which by default is heartlatch.",
    "door": "A door's id.",
    "sensor": "A sensor's id.",
    "host": "The name of a site's host.",
}


@documented
class TimedBadge(TypedDict):
    """A badge, as an object."""

    badge: str | int
    """Its number."""
    time: NotRequired[float]
    """When it was shown, in Unix seconds. It is dropped if that is more than 2 s from the host's time."""


@documented
class TimedPin(TypedDict):
    """A PIN, as an object."""

    pin: str
    """Its digits."""
    time: NotRequired[float]
    """When it was keyed in, in Unix seconds. It is dropped if that is more than 2 s from the host's time."""


@documented
class TimedSwitch(TypedDict):
    """A switch's reading, as an object."""

    state: str | int | bool
    """One of on, 1, true, open and pressed, or of off, 0, false, closed and released."""
    time: NotRequired[float]
    """When it changed, in Unix seconds. A press is dropped if that is more than 2 s from the host's time."""


class Channel(NamedTuple):
    """One kind of topic. A payload is JSON, but for a string, which is sent as bare text."""

    address: str | None  # None where the configuration names the topic
    payload: str  # a key of `PAYLOADS`
    summary: str
    action: Literal["send", "receive"] = "send"  # as the daemon sees it
    qos: int = 0
    retained: bool = False


PAYLOADS: dict[str, Any] = {
    "status": Literal["online", "offline"],
    "sensor-state": SensorState,
    "door-state": DoorState,
    "event": EventMessage,
    "unlock": UnlockMessage,
    "challenge": Annotated[str, Field(min_length=CHALLENGE_BYTES, max_length=CHALLENGE_BYTES)],
    "badge": str | int | TimedBadge,
    "pin": str | int | TimedPin,
    "switch": str | int | bool | TimedSwitch,
    "samples": list[float | None] | float | dict[str, Any] | str,
}

_STATUS = "Whether the daemon is there. The broker publishes offline if it dies."
_CHALLENGE = "What a sensor on a signed link must sign. A new one comes every 0.5 s."
_REMOVED = "An empty message means that it was removed from the configuration."
CHANNELS = {
    "status": Channel("{prefix}/status", "status", _STATUS, qos=1, retained=True),
    "hostStatus": Channel("{prefix}/host/{host}/status", "status", _STATUS, qos=1, retained=True),
    "sensorState": Channel(
        "{prefix}/sensor/{sensor}/state", "sensor-state", f"A sensor's health. {_REMOVED}", retained=True
    ),
    "doorState": Channel(
        "{prefix}/door/{door}/state", "door-state", f"A door's state. {_REMOVED}", retained=True
    ),
    "doorEvent": Channel("{prefix}/door/{door}/event", "event", "What happened at a door.", qos=1),
    "adminEvent": Channel(
        "{prefix}/admin/event", "event", "Every record of the audit trail that has no door.", qos=1
    ),
    "unlock": Channel("{prefix}/door/{door}/unlock", "unlock", "The command for a door's lock."),
    "challenge": Channel("{prefix}/challenge", "challenge", _CHALLENGE),
    "hostChallenge": Channel("{prefix}/host/{host}/challenge", "challenge", _CHALLENGE),
    "badge": Channel(
        "{prefix}/door/{door}/badge", "badge", "A badge was shown. A retained one is ignored.", "receive"
    ),
    "pin": Channel(
        "{prefix}/door/{door}/pin", "pin", "A PIN was keyed in, at a door that has trust_broker.", "receive"
    ),
    "switch": Channel(None, "switch", "The topic of a door's contact, exit_button or emergency.", "receive"),
    "samples": Channel(
        None,
        "samples",
        "A sensor's topic, in the text format. docs/sensors.md has the binary ones.",
        "receive",
    ),
}


def json_schemas() -> dict[str, Payload]:
    """Return a self-contained JSON Schema for each kind of payload."""
    return {
        name: {"$schema": Schemas.schema_dialect, **TypeAdapter(kind).json_schema(schema_generator=Schemas)}
        for name, kind in PAYLOADS.items()
    }


def asyncapi() -> Payload:
    """Return the AsyncAPI document."""
    payloads, named = shared_schemas(PAYLOADS)
    messages = {
        name: {
            "contentType": "text/plain" if schema.get("type") == "string" else "application/json",
            "payload": schema,
        }
        for name, schema in payloads.items()
    }
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "heartlatch over MQTT",
            "version": __version__,
            "description": "docs/mqtt.md explains these topics.",
        },
        "channels": {name: _channel(channel) for name, channel in CHANNELS.items()},
        "operations": {
            name: {
                "action": channel.action,
                "channel": {"$ref": f"#/channels/{name}"},
                "bindings": {"mqtt": {"qos": channel.qos, "retain": channel.retained}},
            }
            for name, channel in CHANNELS.items()
        },
        "components": {"messages": messages, "schemas": named},
    }


def _channel(channel: Channel) -> Payload:
    names = re.findall(r"{(\w+)}", channel.address or "")
    parameters = {"parameters": {name: {"description": _PARAMETERS[name]} for name in names}} if names else {}
    messages = {channel.payload: {"$ref": f"#/components/messages/{channel.payload}"}}
    return {"address": channel.address, "description": channel.summary, **parameters, "messages": messages}
