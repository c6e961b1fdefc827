"""`heartlatch console`."""

from typing import Annotated

import typer

from heartlatch.actors import Role, user_name
from heartlatch.cli import options
from heartlatch.cli.output import remark, result, table

app = typer.Typer(cls=options.ListByDefault, help="Say who may use the web console and its API.")

RoleOption = Annotated[
    Role | None, typer.Option("--role", help="Default: the role it has, or else anything.")
]


@app.command("list")
def list_(
    state: options.State = None, config: options.ConfigFile = None, as_json: options.Json = False
) -> None:
    """List the accounts."""
    from heartlatch.daemon.web.console.accounts import Accounts

    with options.open_store(state, config) as store:
        accounts = Accounts(store).listing()
    table([one.payload() for one in accounts], ("name", "role", "created"), as_json=as_json)


@app.command()
def add(
    name: options.NameArgument,
    role: RoleOption = None,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Add an operator, or give one a new password. It is asked for, or read from standard input."""
    from heartlatch.daemon.web.console.accounts import Accounts

    with options.open_store(state, config) as store:
        account = Accounts(store).set_password(name, options.read_secret("Password"), user_name(), role)
    result(account.payload(), f"{name} can log in to the console as {account.role}.", as_json=as_json)


@app.command()
def token(
    name: options.NameArgument,
    role: RoleOption = None,
    monitor: Annotated[bool, typer.Option("--monitor", help="Allow it /metrics and nothing else.")] = False,
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Print a token with which a program calls the API. It replaces any earlier one of that name."""
    from heartlatch.daemon.web.console.accounts import Accounts

    with options.open_store(state, config) as store:
        account, secret = Accounts(store).issue_token(name, user_name(), Role.MONITOR if monitor else role)
    remark("Send it as `Authorization: Bearer TOKEN`. It is shown only this once.")
    result(account.payload() | {"token": secret}, secret, as_json=as_json)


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
