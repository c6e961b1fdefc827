"""A live trace in the terminal."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from rich.console import Console
from rich.live import Live
from rich.text import Text

from heartlatch.drivers.probe import Capture, Until, best
from heartlatch.ecg.signal import Samples

_ROWS, _SHOWN_S = 10, 4.0
_CHOOSE_S = 3.0  # between two looks at which channel has the heartbeat
_BRAILLE = 0x2800
_DOTS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])  # of a character, as they stand


def drawing(samples: Samples, columns: int, rows: int) -> str:
    """The signal in Braille dots, from its lowest to its highest value, and blank while a lead is off."""
    dots = np.zeros((4 * rows, 2 * columns), int)
    if len(known := samples[~np.isnan(samples)]):
        heights = (known.max() - samples) / (np.ptp(known) or 1) * (len(dots) - 1)
        edges = np.linspace(0, len(samples) - 1, 2 * columns + 1).astype(int)
        for x in range(2 * columns):
            if not np.isnan(part := heights[edges[x] : edges[x + 1] + 1]).any():
                dots[round(part.min()) : round(part.max()) + 1, x] = 1
    codes = _BRAILLE + np.einsum("rycx,yx->rc", dots.reshape(rows, 4, columns, 2), _DOTS)
    return "\n".join("".join(map(chr, row)) for row in codes)


@contextmanager
def scope(seconds: float, samples: float = np.inf) -> Iterator[Until]:
    """Draws captures, on a terminal only, until they have run so long or hold so many samples."""
    console = Console(stderr=True)
    began, chosen_at, shown = 0.0, 0.0, 0

    def until(captures: Sequence[Capture]) -> bool:
        nonlocal began, chosen_at, shown
        now = time.monotonic()
        began = began or now
        if sys.stderr.isatty():
            if now - chosen_at > _CHOOSE_S:
                chosen_at, shown = now, captures.index(best(captures))
            capture = captures[shown]
            rate = capture.rate or capture.settings.rate
            trace = drawing(capture.samples[-round(_SHOWN_S * rate) :], min(console.width, 120), _ROWS)
            status = f"{capture.settings.format}, {capture.count} samples in {now - began:.0f} s"
            live.update(Text(f"{trace}\n{status}"), refresh=True)
        return now - began >= seconds or captures[0].count >= samples

    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield until
