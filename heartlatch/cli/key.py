"""`heartlatch key`."""

from typing import Annotated

import typer

from heartlatch.actors import user_name
from heartlatch.cli import options
from heartlatch.cli.output import remark, result

app = typer.Typer(help="Rotate the key of the store or of the site.", no_args_is_help=True)


@app.command()
def rotate(
    site: Annotated[bool, typer.Option("--site", help="The site's key, and not this host's.")] = False,
    yes: options.Yes = False,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Seal everything under a new key. Nobody enrols again, and the key file still opens old backups."""
    from heartlatch.store.site.joining import rotate_site_key

    with options.open_store(state, config, create=False) as store:
        remark("Sealing everything anew. If this is cut short, nothing is lost: run it again.")
        if site:
            file = options.confirming(
                lambda sure: rotate_site_key(store, user_name(), confirmed=sure), yes=yes
            )
        else:
            file = store.rotate_key(user_name())
    others = ", and copy it to the other hosts once more, so that they refuse the old key" if site else ""
    text = f"Rotated. New backups open only with the new {file}: replace your copy of it{others}."
    result({"key_file": str(file)}, text, as_json=as_json)
