"""`heartlatch beats`."""

from pathlib import Path
from typing import Annotated

import typer

from heartlatch.cli import options
from heartlatch.cli.batch import each_recording
from heartlatch.cli.output import remark, result
from heartlatch.extras import require

MAX_PLOTTED = 12


def beats(
    recordings: options.Recordings,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw the trace, peaks and frames (.png, .svg or .pdf)."),
    ] = None,
    rate: options.Rate = None,
    channel: options.Lead = None,
    as_json: options.Json = False,
) -> None:
    """Find the R-peaks of recordings."""
    from heartlatch.ecg.peaks import find_peaks

    if plot:
        require("plot", "matplotlib")
        if plot.suffix.lower() not in {".png", ".svg", ".pdf"} or len(recordings) > MAX_PLOTTED:
            raise typer.BadParameter(
                f"give a .png, .svg or .pdf, and at most {MAX_PLOTTED} recordings", param_hint="--plot"
            )
    drawn = []
    for path, recording in each_recording(recordings, rate, channel):
        peaks = find_peaks(recording.samples, recording.rate)
        fields = {"recording": path, "rate": recording.rate, "peaks": peaks.round().astype(int).tolist()}
        result(fields, f"{path}: {len(peaks)} beats in {recording.seconds:.1f} s", as_json=as_json)
        if plot:
            drawn.append((path, recording, peaks))
    if plot:
        from heartlatch.evaluation.beat_plot import draw_beats

        draw_beats(drawn, plot)
        remark(f"Wrote {plot}")
