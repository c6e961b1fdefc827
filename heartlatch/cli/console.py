"""`heartlatch console`."""

import sys
from typing import Annotated

import typer

from heartlatch.actors import user_name
from heartlatch.cli import options
from heartlatch.cli.output import remark, result, table

app = typer.Typer(cls=options.ListByDefault, help="Say who may use the web console and its API.")


_COLUMNS = ("name", "role", "created")


@app.command("list")
def list_(
    state: options.State = None, config: options.ConfigFile = None, as_json: options.Json = False
) -> None:
    """List the accounts."""
    from heartlatch.daemon.web.console.accounts import Accounts

    with options.open_store(state, config) as store:
        accounts = Accounts(store).listing()
    table([{key: getattr(one, key) for key in _COLUMNS} for one in accounts], _COLUMNS, as_json=as_json)


@app.command()
def add(
    name: options.NameArgument,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Add an operator, or give one a new password. It is asked for, or read from standard input."""
    from heartlatch.daemon.web.console.accounts import Accounts

    with options.open_store(state, config) as store:
        if sys.stdin.isatty():
            password = typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
        else:
            password = sys.stdin.buffer.readline(4096).decode(errors="replace").rstrip("\r\n")
        Accounts(store).set_password(name, password, user_name())
    result({"name": name, "role": "operator"}, f"{name} can log in to the console.", as_json=as_json)


@app.command()
def token(
    name: options.NameArgument,
    monitor: Annotated[bool, typer.Option("--monitor", help="Allow it /metrics and nothing else.")] = False,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Print a token with which a program calls the API. It replaces any earlier one of that name."""
    from heartlatch.daemon.web.console.accounts import Accounts

    with options.open_store(state, config) as store:
        secret = Accounts(store).issue_token(name, "monitor" if monitor else "program", user_name())
    remark("Send it as `Authorization: Bearer TOKEN`. It is shown only this once.")
    result({"name": name, "token": secret}, secret, as_json=as_json)


@app.command()
def remove(
    name: options.NameArgument,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Remove an operator or a token, with effect at once."""
    from heartlatch.daemon.web.console.accounts import Accounts

    with options.open_store(state, config) as store:
        Accounts(store).remove(name, user_name())
    result({"name": name, "removed": True}, f"Removed {name}.", as_json=as_json)
