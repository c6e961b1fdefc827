"""`heartlatch backup` and `heartlatch restore`."""

from pathlib import Path
from typing import Annotated

import typer

from heartlatch.actors import user_name
from heartlatch.cli import options
from heartlatch.cli.output import result

File = Annotated[Path, typer.Argument(metavar="FILE")]


def backup(
    file: File, state: options.State = None, config: options.ConfigFile = None, as_json: options.Json = False
) -> None:
    """Copy the store to a new file, while the daemon runs."""
    from heartlatch.store import KEY_FILE
    from heartlatch.store.backup import back_up

    folder = options.state_folder(state, config)
    with options.open_store(folder, None, create=False) as store:
        back_up(store, file, user_name())
    text = f"Wrote {file}. It opens only with {folder / KEY_FILE}: keep a copy of that, in another place."
    result({"backup": str(file)}, text, as_json=as_json)


def restore(
    file: File,
    key_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="If the state folder has lost its key.")
    ] = None,
    yes: options.Yes = False,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Bring back a backup's people, while the daemon runs; or all of a lost or damaged store."""
    from heartlatch.store.backup import restore

    options.confirm("This undoes every enrolment, suspension and erasure since the backup. Go on?", yes=yes)
    report = restore(options.state_folder(state, config), file, key_file, user_name())
    result({"restored": str(file), "detail": report}, report, as_json=as_json)
