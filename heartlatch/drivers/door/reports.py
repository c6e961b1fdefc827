"""What a badge reader or a switch publishes: a bare word, or a JSON object that also says when it happened."""

from typing import NamedTuple

from heartlatch.drivers.formats.messages import parse_object
from heartlatch.drivers.mqtt.broker import MAX_LAG_S

_MAX_WORD_BYTES = 64  # twice any badge, so that what is cut short is still no badge
_MAX_OBJECT_BYTES = 1024


class Report(NamedTuple):
    """A badge's number or a switch's state. `on_time` is None if the device did not say when it was."""

    word: bytes
    on_time: bool | None = None


def read_report(payload: bytes, key: str, now: float) -> Report:
    """Read a message, which has its word under `key` if it is an object. `now` is in Unix seconds."""
    message = parse_object(payload) if len(payload) <= _MAX_OBJECT_BYTES else None
    if not isinstance(message, dict) or key not in message:
        return Report(payload[:_MAX_WORD_BYTES])
    word, time = str(message[key]).encode(errors="replace")[:_MAX_WORD_BYTES], message.get("time")
    if "time" not in message:
        return Report(word)
    return Report(word, isinstance(time, int | float) and now - MAX_LAG_S <= time <= now + MAX_LAG_S)
