"""Work through many recordings, and carry on past those that are bad."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import typer

from heartlatch.cli.output import BAD_INPUT, complain, tracked
from heartlatch.errors import RecordingError

if TYPE_CHECKING:
    from heartlatch.drivers.recordings import Recording


def each[Result](paths: Sequence[str], work: Callable[[str], Result]) -> Iterator[tuple[str, Result]]:
    """Yield each path with its result. Bad recordings are reported, and make the command exit with status 2."""
    failed = False
    for path in tracked(paths, "recordings"):
        try:
            yield path, work(path)
        except RecordingError as error:
            complain(error)
            failed = True
    if failed:
        raise typer.Exit(BAD_INPUT)


def each_recording(
    paths: Sequence[str], rate: float | None, channel: str | None
) -> Iterator[tuple[str, Recording]]:
    """Yield each path that can be read, with its recording."""
    from heartlatch.drivers.recordings import read

    return each(paths, lambda path: read(path, rate, channel))
