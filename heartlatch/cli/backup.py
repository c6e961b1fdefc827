"""`heartlatch backup` and `heartlatch restore`."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from heartlatch.access.names import fold
from heartlatch.actors import user_name
from heartlatch.cli import options
from heartlatch.cli.output import remark, result
from heartlatch.errors import NotFoundError, StoreError

File = Annotated[Path, typer.Argument(metavar="FILE")]


def backup(
    file: File,
    with_config: Annotated[
        bool,
        typer.Option(
            "--with-config", help="Add the configuration, and the keys and passwords that it names."
        ),
    ] = False,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Copy the store to a new file, while the daemon runs."""
    from heartlatch.store.backup import back_up
    from heartlatch.store.folder import KEY_FILE

    folder = options.state_folder(state, config)
    files = _configuration_files(options.config_file(config)) if with_config else {}
    with options.open_store(folder, None, create=False) as store:
        back_up(store, file, user_name(), files)
    text = f"Wrote {file}. It opens only with {folder / KEY_FILE}: keep a copy of that, in another place."
    result({"backup": str(file)}, text, as_json=as_json)


def restore(
    file: File,
    key_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="If the state folder has lost its key.")
    ] = None,
    readmit: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Undo what was revoked from this person since the backup; repeatable."
        ),
    ] = None,
    config_to: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="First write the backup's configuration into this folder."),
    ] = None,
    yes: options.Yes = False,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Bring back a backup's people, while the daemon runs; or all of a lost or damaged store."""
    from heartlatch.store.backup import restore
    from heartlatch.store.folder import KEY_FILE

    def choose(reasons: Mapping[str, str]) -> set[str]:
        named = {fold(name): name for name in readmit or ()}
        if unknown := named.keys() - map(fold, reasons):
            raise NotFoundError(
                f"Nothing was restored. {named[min(unknown)]!r} is not among those whom the backup would let back in: "
                f"{', '.join(reasons) or 'nobody'}."
            )
        chosen = {name for name in reasons if fold(name) in named}
        if reasons and not (yes or readmit) and sys.stdin.isatty():
            remark(f"The backup would let back in: {_listed(reasons)}.")
            chosen = {name for name in reasons if options.ask(f"Let {name!r} back in?")}
        return chosen

    options.confirm("This undoes every enrolment since the backup, but no revocation. Go on?", yes=yes)
    if config_to:
        config = _write_configuration(
            file, key_file or options.state_folder(state, config) / KEY_FILE, config_to
        )
    done = restore(options.state_folder(state, config), file, key_file, user_name(), choose)
    sentences = {
        f"Removed, since they were enrolled after the backup: {', '.join(done.removed)}.": done.removed,
        f"Let back in: {', '.join(done.readmitted)}.": done.readmitted,
        f"Not let back in: {_listed(done.kept_out)}. To undo that, repeat with --readmit NAME.": done.kept_out,
    }
    report = "\n".join([done.summary, *(sentence for sentence, names in sentences.items() if names)])
    names = {"kept_out": done.kept_out, "readmitted": done.readmitted, "removed": done.removed}
    result({"restored": str(file), "detail": report} | names, report, as_json=as_json)


def _configuration_files(config: Path) -> dict[str, bytes]:
    """The configuration, and then each file that it names, by their paths from its folder if they are in that."""
    from heartlatch.daemon.config import Config

    paths = [Path(os.path.abspath(path)) for path in (config, *Config.load(config).named_files)]  # noqa: PTH100
    folder = paths[0].parent
    return {
        str(one.relative_to(folder) if one.is_relative_to(folder) else one): one.read_bytes() for one in paths
    }


def _write_configuration(backup: Path, key_file: Path, folder: Path) -> Path:
    """Write a backup's files into a folder, and nowhere else. Returns the configuration among them."""
    from heartlatch.store.backup import configuration_in

    files = configuration_in(backup, key_file)
    targets = {name: folder / (f"elsewhere{name}" if name.startswith("/") else name) for name in files}
    for name, target in targets.items():
        if ".." in Path(name).parts or (target.exists() and target.read_bytes() != files[name]):
            raise StoreError(
                f"Nothing was restored, since it would overwrite {target}. Give an empty folder."
            )
    for name, target in targets.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch(0o600)
        target.write_bytes(files[name])
        remark(f"Wrote {target}." + f" Move it to {name}." * name.startswith("/"))
    return next(iter(targets.values()))


def _listed(reasons: Mapping[str, str]) -> str:
    return ", ".join(f"{name} ({reason})" for name, reason in reasons.items())
