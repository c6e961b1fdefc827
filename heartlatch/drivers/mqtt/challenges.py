"""Publishing the challenges that signing sensors answer."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from heartlatch.drivers.formats.signed import CHALLENGE_EVERY_S, Challenges
from heartlatch.errors import LinkError


def challenge_topic(prefix: str) -> str:
    """Where signing sensors listen."""
    return f"{prefix}/challenge"


async def keep_challenging(challenges: Challenges, prefix: str, publish: Callable[[str, str], None]) -> None:
    """Issue challenges until cancelled, whenever the broker is there."""
    while True:
        with suppress(LinkError):
            publish(challenge_topic(prefix), challenges.issue(time.monotonic()))
        await asyncio.sleep(CHALLENGE_EVERY_S)
