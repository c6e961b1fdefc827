"""The topics on which the broker refuses messages."""

import math
import time

RETRY_S = 2.0  # between tries of a topic that is refused


class Refusals:
    """A refusal stands until the broker takes a message on that topic."""

    def __init__(self) -> None:
        self.standing: dict[str, str] = {}  # a sentence for each topic
        self._tried: dict[str, float] = {}

    def note(self, topic: str, refusal: str | None) -> None:
        """Take the broker's latest answer, which is None if it has taken a message."""
        if refusal:
            self.standing[topic], self._tried[topic] = refusal, time.monotonic()
        elif self.standing.pop(topic, None):
            del self._tried[topic]

    def due(self, topic: str) -> bool:
        """Whether a message may be sent on this topic now."""
        return time.monotonic() - self._tried.get(topic, -math.inf) >= RETRY_S

    def forget(self) -> None:
        """Start afresh."""
        self.standing.clear()
        self._tried.clear()
