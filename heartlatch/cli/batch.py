"""Working through many recordings, of which one bad one stops nothing."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

import typer

from heartlatch.cli.output import BAD_INPUT, complain, tracked
from heartlatch.errors import RecordingError

if TYPE_CHECKING:
    from heartlatch.drivers.recordings import Recording

_Result = TypeVar("_Result")


def each(paths: Sequence[str], work: Callable[[str], _Result]) -> Iterator[tuple[str, _Result]]:
    """The work's result for every good recording. The others are reported, and end the command with status 2."""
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
) -> Iterator[tuple[str, "Recording"]]:
    """Every recording that can be read."""
    from heartlatch.drivers.recordings import read

    return each(paths, lambda path: read(path, rate, channel))
