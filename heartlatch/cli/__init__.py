"""The command line. Commands import what they need when they run, so that `--help` answers at once."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from heartlatch import __version__
from heartlatch.cli import (
    access,
    audit,
    backup,
    beats,
    calibrate,
    check,
    console,
    contract,
    deid,
    deid_study,
    demo,
    doctor,
    doors,
    enroll,
    evaluate,
    key,
    people,
    probe,
    record,
    scenarios,
    service,
    simulate,
    site,
)
from heartlatch.cli.output import BAD_INPUT, complain
from heartlatch.errors import HeartlatchError

app = typer.Typer(
    help="A door that opens to a heartbeat.\n\n"
    "Exit status: 0 success or all granted, 1 a deny or a failed expectation, 2 bad input.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would show local variables, which may be health data
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo.demo,
    service.init,
    probe.probe,
    doctor.doctor,
    service.run,
    enroll.enroll,
    check.check,
    access.access,
    evaluate.evaluate,
    calibrate.calibrate,
    beats.beats,
    simulate.simulate,
    scenarios.test,
    contract.contract,
    record.record,
    deid.deid,
    deid_study.deid_study,
    backup.backup,
    backup.restore,
):
    app.command()(command)
for group in (people, doors, audit, console, site, key):
    app.add_typer(group.app, name=group.__name__.rpartition(".")[2])


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"heartlatch {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run a command. An error that the user can act on is a message, not a traceback."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the arrays are small, so more threads only spin
    atexit.register(gc.freeze)  # a last collection would only walk every module that was loaded
    try:
        app(prog_name="heartlatch")
    except UnicodeEncodeError:
        complain(HeartlatchError("An argument holds bytes that are not UTF-8 text. Type it again."))
        sys.exit(BAD_INPUT)
    except (HeartlatchError, OSError) as error:
        complain(error)
        sys.exit(BAD_INPUT)
