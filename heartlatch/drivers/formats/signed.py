"""The signed link, as docs/signed-link.md specifies it. Times are on the host's monotonic clock."""

import hmac
import secrets
import struct

from heartlatch.drivers.formats import Drop
from heartlatch.drivers.formats.messages import MAX_MESSAGE_BYTES, OVERSIZED

MAGIC = b"HLS1"
CHALLENGE_BYTES = 16
CHALLENGE_EVERY_S = 0.5
CHALLENGE_LIFE_S = 2.0  # and so the most that a batch can be delayed
_TAG_BYTES = 16
_HEAD = struct.Struct(f">4s{CHALLENGE_BYTES}sI")  # magic, challenge, counter


def _tag(key: bytes, topic: str, body: bytes) -> bytes:
    return hmac.digest(key, topic.encode() + b"\0" + body, "sha256")[:_TAG_BYTES]


def sign(key: bytes, topic: str, challenge: bytes, counter: int, payload: bytes) -> bytes:
    """Wrap a payload in a signed message."""
    body = _HEAD.pack(MAGIC, challenge, counter % 2**32) + payload
    return body + _tag(key, topic, body)


def payload_of(message: bytes) -> bytes:
    """Return a signed message's payload without checking it."""
    return message[_HEAD.size : -_TAG_BYTES]


class Challenges:
    """The latest challenges of one host. They live only in its memory, so a restart voids them all."""

    def __init__(self) -> None:
        self.issued: dict[bytes, float] = {}

    def issue(self, now: float) -> str:
        """Make a new challenge, and forget the expired ones."""
        challenge = secrets.token_urlsafe(CHALLENGE_BYTES * 3 // 4)
        self.issued = {old: at for old, at in self.issued.items() if now - at <= CHALLENGE_LIFE_S}
        self.issued[challenge.encode()] = now
        return challenge


class Verifier:
    """Checks one sensor's messages. It refuses challenges from before `now`, which may have been used."""

    def __init__(self, key: bytes, topic: str, challenges: Challenges, now: float) -> None:
        self._key, self._topic, self._challenges = key, topic, challenges
        self._issued = now  # of the last batch's challenge
        self._counter: int | None = None

    def open(self, message: bytes, now: float) -> list[bytes | Drop]:
        """The batch, after a gap if one is missing before it.

        A refusal is no gap, so that someone without the key cannot even spoil an attempt.
        """
        if len(message) > MAX_MESSAGE_BYTES:
            return [Drop(OVERSIZED.cause, gap=False)]
        body, tag = message[:-_TAG_BYTES], message[-_TAG_BYTES:]
        if len(body) < _HEAD.size or not body.startswith(MAGIC):
            return [Drop("a message that is not signed", gap=False)]
        if not hmac.compare_digest(tag, _tag(self._key, self._topic, body)):
            return [Drop("a message with a wrong signature (check the key and the topic)", gap=False)]
        _, challenge, counter = _HEAD.unpack_from(body)
        issued = self._challenges.issued.get(challenge)
        if issued is None or now - issued > CHALLENGE_LIFE_S:
            return [Drop("a signed message that is late or replayed", gap=False)]
        if (issued, counter) <= (self._issued, -1 if self._counter is None else self._counter):
            return [Drop("a signed message that is repeated or out of order", gap=False)]
        missing = 0 if self._counter is None else (counter - self._counter - 1) % 2**32
        self._issued, self._counter = issued, counter
        return [Drop("missing messages", messages=missing)] * bool(missing) + [payload_of(message)]
