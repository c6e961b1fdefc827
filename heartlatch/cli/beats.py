"""`heartlatch beats`."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from heartlatch.cli import options
from heartlatch.cli.batch import each, lead_note
from heartlatch.cli.output import remark, result
from heartlatch.errors import RecordingError
from heartlatch.extras import require

if TYPE_CHECKING:
    from heartlatch.ecg.signal import Samples

MAX_PLOTTED = 12


class _Found(NamedTuple):
    peaks: Samples
    samples: int
    rate: float
    lead: str


def beats(
    recordings: options.Recordings,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw the trace, peaks and frames (.png, .svg or .pdf)."),
    ] = None,
    rate: options.Rate = None,
    channel: options.Lead = None,
    jobs: Annotated[int, typer.Option(min=1, metavar="N", help="Cores to use at most.")] = 4,
    as_json: options.Json = False,
) -> None:
    """Find the R-peaks of recordings."""
    from heartlatch.drivers.recordings import stream
    from heartlatch.workers import Workers

    if plot:
        require("plot", "matplotlib")
        if plot.suffix.lower() not in {".png", ".svg", ".pdf"} or len(recordings) > MAX_PLOTTED:
            raise typer.BadParameter(
                f"give a .png, .svg or .pdf, and at most {MAX_PLOTTED} recordings", param_hint="--plot"
            )
    if len(recordings) > 1:
        with suppress(RecordingError):
            stream(recordings[0], rate, channel)  # loads the reader's libraries once, for all workers
    threads = max(min(jobs, len(os.sched_getaffinity(0))) // len(recordings), 1)
    find = partial(_find, rate=rate, channel=channel, threads=threads)
    to_draw = []
    with Workers(jobs).start(find, recordings, interruptible=True) as results:
        for path, found in each(recordings, lambda _: next(results)):
            peaks = found.peaks.round().astype(int).tolist()
            fields = {"recording": path, "lead": found.lead or None, "rate": found.rate, "peaks": peaks}
            text = f"{path}: {len(peaks)} beats in {found.samples / found.rate:.1f} s{lead_note(found.lead)}"
            result(fields, text, as_json=as_json)
            if plot:
                to_draw.append((path, found.peaks))
    if plot:
        from heartlatch.evaluation.beat_plot import SHOWN_S, draw_beats

        draw_beats(
            [(path, stream(path, rate, channel).load(SHOWN_S), peaks) for path, peaks in to_draw], plot
        )
        remark(f"Wrote {plot}")


def _find(path: str, *, rate: float | None, channel: str | None, threads: int) -> _Found:
    from concurrent.futures import ThreadPoolExecutor

    from heartlatch.drivers.recordings import stream
    from heartlatch.ecg.stretches import peaks_of

    recording = stream(path, rate, channel)
    with ThreadPoolExecutor(threads) as pool:
        shared = partial(pool.map, buffersize=threads + 1) if threads > 1 else map
        peaks, samples = peaks_of(recording.blocks(), recording.rate, each=shared)
    return _Found(peaks, samples, recording.rate, recording.lead)
