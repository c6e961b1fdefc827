"""systemd's notification protocol: one datagram to the socket that it names."""

import os
import socket
import time
from contextlib import suppress


def notify(*lines: str) -> None:
    """Tell systemd, if it is listening. It restarts a service that it does not hear from."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with (
            suppress(OSError),
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as channel,
        ):
            channel.sendto("\n".join(lines).encode(), "\0" + address[1:] if address[0] == "@" else address)


def notify_reloading() -> None:
    """Say that a reload has begun; `READY=1` ends it."""
    notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")


def watchdog_seconds() -> float | None:
    """How often systemd should hear from us: three times in its limit, or never."""
    limit = os.environ.get("WATCHDOG_USEC")
    return int(limit) / 3e6 if limit else None
