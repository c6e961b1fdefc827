"""Finding the shape of an MQTT sensor's messages."""

import asyncio
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise

from heartlatch.drivers.formats import Drop, without_nul
from heartlatch.drivers.formats.messages import NO_WAVEFORM, is_heart_rate, leaves, parse_object
from heartlatch.drivers.formats.packed import TYPES
from heartlatch.drivers.formats.signed import MAGIC, Challenges, payload_of
from heartlatch.drivers.mqtt.broker import connect
from heartlatch.drivers.mqtt.settings import BrokerSettings
from heartlatch.drivers.probe.capture import Capture, Until, best, listen
from heartlatch.drivers.probe.ports import text_channels
from heartlatch.drivers.sensors import keep_challenging
from heartlatch.errors import ConfigError, LinkError

_WAIT_S = 10.0
_SAMPLE_S = 1.3  # three of Polar's bursts
_MOST_MESSAGES, _MOST_PATHS = 200, 16
_TEXT_SHARE = 0.9  # of the characters; in packed samples, two in three are printable at most
_SHORTEST_STRING = 4  # bytes before a NUL; packed samples have a zero sooner

type Keys = Mapping[str, object]


async def probe_topic(topic: str, broker: BrokerSettings, until: Until) -> Capture:
    """Look at the first messages, and take in the part of them with the best heartbeat."""
    link: Keys = {"mqtt": topic, "trust_broker": True}
    Capture.from_keys(**link)  # refuses a bad topic before the broker is asked
    captures: list[Capture] = []
    first: deque[bytes] = deque(maxlen=_MOST_MESSAGES)
    heard, signed = asyncio.Event(), False

    def on_message(payload: bytes, retained: bool) -> None:  # noqa: FBT001
        nonlocal signed
        if retained:
            return
        if signed := payload.startswith(MAGIC):
            payload = payload_of(payload)
        first.append(payload)
        heard.set()
        for capture in captures:
            capture.receive(payload)

    async with connect(broker) as connection:
        await connection.subscribe({topic: on_message})
        try:
            await asyncio.wait_for(heard.wait(), _WAIT_S)
        except TimeoutError:
            raise LinkError(
                f"Nothing came on the topic {topic} in {_WAIT_S:.0f} s. Check the topic and the broker's ACL. "
                "A sensor that signs is silent unless a daemon runs."
            ) from None
        await asyncio.sleep(_SAMPLE_S)
        captures += _find(link, list(first))
        await listen(connection.watch(), captures, until)
    capture = best(captures)
    capture.signed = signed
    return capture


async def capture_topic(capture: Capture, broker: BrokerSettings, until: Until) -> None:
    """Take in a sensor whose settings are known, and challenge it if it signs."""
    assert capture.settings.mqtt  # noqa: S101
    challenges = Challenges()
    verifier = capture.settings.verifier(challenges, time.monotonic())

    def on_message(payload: bytes, retained: bool) -> None:  # noqa: FBT001
        if retained:
            return
        for part in verifier.open(payload, time.monotonic()) if verifier else [payload]:
            if isinstance(part, Drop):
                capture.note(part)
            else:
                capture.receive(part)

    async with connect(broker) as connection:
        await connection.subscribe({capture.settings.mqtt: on_message})
        link = (
            keep_challenging(challenges, broker.prefix, partial(connection.post, expires=True))
            if verifier
            else connection.watch()
        )
        await listen(link, [capture], until)


def _find(link: Keys, messages: Sequence[bytes]) -> list[Capture]:
    """New captures for each way of reading these messages that makes sense."""
    trials = []
    for keys in _guesses(messages):
        try:
            trial = Capture.from_keys(**link, **keys)
        except ConfigError:  # a name that cannot be configured
            continue
        for message in messages:
            trial.receive(message)
        trials.append(trial)
    causes = trials[0].dropped
    if causes[NO_WAVEFORM] == len(messages) or not any(trial.sound for trial in trials):
        cause = causes.most_common(1)[0][0] if causes else "a message with no samples"
        raise LinkError(f"The topic {link['mqtt']} carries {cause}. See docs/sensors.md for the shapes.")
    return [Capture(trial.settings) for trial in trials if trial.sound]


def _guesses(messages: Sequence[bytes]) -> Iterator[Keys]:
    if not is_text(messages):
        yield from ({"format": name} for name in ("polar", *TYPES))
        return
    messages = list(map(without_nul, messages))
    objects = [dict(leaves(parse_object(message))) for message in messages]
    paths = [path for path in objects[-1] if path and not is_heart_rate(path)][:_MOST_PATHS]
    counters = [path for path in paths if _is_sequence([found.get(path) for found in objects])]
    order = {"sequence": counters[0]} if counters else {}
    yield order
    yield from (
        {"path": path} | order for path in sorted(paths, key=lambda p: not isinstance(objects[-1][p], list))
    )
    yield from ({"channel": channel} for channel in text_channels(b"\n".join(messages)))


def is_text(messages: Sequence[bytes]) -> bool:
    """Whether they are text, though they may be C strings, hold a sign such as µ, or have a damaged one among them."""
    text = "".join(_string_in(message).decode(errors="replace") for message in messages)
    readable = sum(one in "\t\r\n" or (one.isprintable() and one != "\ufffd") for one in text)
    return readable >= _TEXT_SHARE * len(text)


def _string_in(message: bytes) -> bytes:
    """The part of a message that is its text if it is a C string, whatever its buffer holds after that."""
    string = message.partition(b"\0")[0]
    return string if len(string) >= _SHORTEST_STRING else without_nul(message) or message


def _is_sequence(values: Sequence[object]) -> bool:
    """Whether the values mostly go up by one."""
    steps = [isinstance(before, int) and after == before + 1 for before, after in pairwise(values)]
    return len(steps) > 1 and sum(steps) > 0.7 * len(steps)
