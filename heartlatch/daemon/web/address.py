"""Where the admin socket is."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SOCKET_FILE = "admin.sock"


@contextmanager
def socket_address(state: Path) -> Iterator[str]:
    """A name for the socket that fits the kernel's 108 bytes, however deep the state folder lies."""
    folder = os.open(state, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{SOCKET_FILE}"
    finally:
        os.close(folder)
