"""Fitting in a process of its own, so that the daemon never holds scikit-learn or waits for it."""

import asyncio
import sys
from collections.abc import Sequence

import numpy as np

from heartlatch.ecg.frames import SLOTS, Frame
from heartlatch.errors import EnrolmentError
from heartlatch.models.enrolment import Enrolment, enrol
from heartlatch.store.codec import decode_array, decode_enrolment, encode_array, encode_enrolment

_REFUSED = 2
_turn = asyncio.Lock()  # one at a time: each takes as much memory as the daemon


async def fit_apart(frames: Sequence[Frame], sensor: str) -> Enrolment:
    """The same as `enrol`."""
    rows = np.array([[frame.rr, *frame.slots] for frame in frames]).reshape(-1, SLOTS + 1)
    async with _turn:
        process = await asyncio.create_subprocess_exec(
            sys.executable,
            "-P",
            "-m",
            __name__,
            sensor,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
        )
        answer, _ = await process.communicate(encode_array(rows))
    if process.returncode:
        refused = process.returncode == _REFUSED
        raise EnrolmentError(answer.decode() if refused else "Fitting failed. See the daemon's log.")
    return decode_enrolment(answer)


def _main() -> None:
    frames = [Frame(row[1:], float(row[0])) for row in decode_array(sys.stdin.buffer.read())]
    try:
        sys.stdout.buffer.write(encode_enrolment(enrol(frames, sys.argv[1])))
    except EnrolmentError as error:
        sys.stdout.buffer.write(str(error).encode())
        sys.exit(_REFUSED)


if __name__ == "__main__":
    _main()
