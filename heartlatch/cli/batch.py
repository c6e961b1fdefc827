"""Working through many recordings, of which one bad one stops nothing."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import typer

from heartlatch.cli.output import BAD_INPUT, complain, tracked
from heartlatch.errors import RecordingError

if TYPE_CHECKING:
    from heartlatch.drivers.recordings import Recording


def each_recording(
    paths: Sequence[str], rate: float | None, channel: str | None
) -> Iterator[tuple[str, "Recording"]]:
    """Every recording that can be read. The others are reported, and end the command with status 2."""
    from heartlatch.drivers.recordings import read

    failed = False
    for path in tracked(paths, "recordings"):
        try:
            yield path, read(path, rate, channel)
        except RecordingError as error:
            complain(error)
            failed = True
    if failed:
        raise typer.Exit(BAD_INPUT)
