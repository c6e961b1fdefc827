"""Plot the beats that a door would find in a recording."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from heartlatch.access.playback import track_recording
from heartlatch.drivers.recordings import Recording
from heartlatch.ecg.signal import Samples
from heartlatch.ecg.tracker import Beat
from heartlatch.models import gate

SHOWN_S = 30.0  # more than this and the beats run together
_COLOURS = {"accepted": "#1b7837", "over the UCL": "#e08214", "flawed": "#b2182b"}


def draw_beats(recordings: Sequence[tuple[str, Recording, Samples]], file: Path) -> None:
    """Draw the trace and the overlaid frames of each `(name, recording, R-peaks in samples)` in a row."""
    figure = Figure((15, 3.2 * len(recordings)), layout="constrained")
    rows = figure.subplots(len(recordings), 2, squeeze=False, width_ratios=(3, 1))
    for (name, recording, peaks), (trace, frames) in zip(recordings, rows, strict=True):
        shown = recording.excerpt(0, SHOWN_S)
        part = f" (first {SHOWN_S:.0f} s)" if recording.seconds > SHOWN_S else ""
        trace.set_title(name + part, loc="left", parse_math=False)
        _draw(shown, peaks[peaks < len(shown.samples) - 1], trace, frames)
    figure.savefig(file, dpi=110)


def _draw(recording: Recording, peaks: Samples, trace: Axes, frames: Axes) -> None:
    index = np.arange(len(recording.samples))
    trace.plot(index / recording.rate, recording.samples, color="0.2", linewidth=0.7)
    trace.plot(
        peaks / recording.rate, np.interp(peaks, index, recording.samples), "o", color="#2166ac", markersize=4
    )
    trace.set(xlabel="seconds", xlim=(0, recording.seconds))
    frames.set(xlabel="slot", xlim=(0, 219))
    tracked = track_recording(recording.samples, recording.rate)
    beats = [event for event in tracked.tracker_events if isinstance(event, Beat)]
    sound = [beat for beat in beats if not beat.flaw]
    passed = gate.accepted(tracked.frames)
    groups = compress(sound, passed), compress(sound, ~passed), (beat for beat in beats if beat.flaw)
    for (kind, colour), group in zip(_COLOURS.items(), map(list, groups), strict=True):
        for beat in group:
            trace.axvspan(beat.peak, beat.peak + beat.frame.rr, color=colour, alpha=0.13, linewidth=0)
            frames.plot(beat.frame.slots, color=colour, linewidth=0.7, alpha=0.6)
        flaws = ", ".join(sorted({beat.flaw for beat in group if beat.flaw}))
        frames.plot([], color=colour, label=f"{len(group)} {kind}{f' ({flaws})' if flaws else ''}")
    frames.legend(loc="upper center", frameon=False, fontsize="small")
    if not beats and tracked.flaw:
        trace.set_xlabel(f"seconds\n{tracked.flaw.advice}")
