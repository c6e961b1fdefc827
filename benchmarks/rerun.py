"""The usual way to follow a live ECG: on each message, rerun an offline detector on the last 10 s.

benchmarks.capacity starts this. It prints the CPU seconds that one message takes.
"""

import asyncio
import json
import sys
import time
from collections.abc import Callable

import aiomqtt
import numpy as np

RATE_HZ = 250
WINDOW = 10 * RATE_HZ


def detector(name: str) -> Callable[[np.ndarray], object]:
    """A peer's detector, or "none" for the transport alone."""
    if name == "sleepecg":
        import sleepecg

        return lambda window: sleepecg.detect_heartbeats(window, RATE_HZ)
    if name == "neurokit2":
        import neurokit2 as nk

        return lambda window: nk.ecg_findpeaks(nk.ecg_clean(window, RATE_HZ), RATE_HZ)
    return len


async def main(name: str, port: str, messages: str) -> None:
    """Time so many messages, once the window is full."""
    detect, window, times = detector(name), np.empty(0), []
    async with aiomqtt.Client("127.0.0.1", int(port)) as client:
        await client.subscribe("ecg/#")
        print("subscribed", flush=True)
        async for message in client.messages:
            window = np.append(window, json.loads(message.payload))[-WINDOW:]
            if len(window) == WINDOW:
                detect(window)
                times.append(time.process_time())
            if len(times) > int(messages):
                break
    print((times[-1] - times[0]) / int(messages))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
