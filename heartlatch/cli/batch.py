"""Work through many recordings, and carry on past those that are bad."""

from collections.abc import Callable, Iterator, Sequence

import typer

from heartlatch.cli.output import BAD_INPUT, complain, tracked
from heartlatch.errors import RecordingError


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


def lead_field(*leads: str) -> str | None:
    """The names of the leads that were taken, each once, or None if they have no names."""
    return ", ".join(dict.fromkeys(filter(None, leads))) or None


def lead_note(lead: str | None) -> str:
    """The end of a line of results, which says which lead was taken."""
    return f" [lead: {lead}]" if lead else ""
