"""`heartlatch site`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from heartlatch.actors import user_name
from heartlatch.cli import options
from heartlatch.cli.output import remark, result, table
from heartlatch.errors import ConfigError, StoreError

if TYPE_CHECKING:
    from heartlatch.store.site.sync import Site

app = typer.Typer(
    cls=options.ListByDefault, help="Share people, rules and the audit trail among several hosts."
)


@app.command()
def join(yes: options.Yes = False, config: options.ConfigFile = None, as_json: options.Json = False) -> None:
    """Move this host's store into the site that [site] names, making the site if it is new."""
    from heartlatch.daemon.config import Config
    from heartlatch.store import Store
    from heartlatch.store.folder import daemon_lock
    from heartlatch.store.site import joining
    from heartlatch.store.site.hosts import Claim

    loaded = Config.load(options.config_file(config))
    if not (settings := loaded.site):
        raise ConfigError("The configuration has no [site] table. Add one with database, key_file and name.")
    remark("Copying people and audit records to the site.")
    with Store.open(loaded.state) as store, daemon_lock(loaded.state):
        site, moved = options.confirming(
            lambda sure: joining.join(store, settings, loaded.calendar, user_name(), confirmed=sure), yes=yes
        )
        try:
            Claim(site, loaded.state).make(loaded.parts, loaded.doors)
        except ConfigError as error:
            remark(f"warning: the daemon will not start. {error}")
    text = f"Joined, with {moved} people. Every host needs {settings.key_file}, and so does every backup of the site."
    result({"joined": settings.name, "people": moved}, text, as_json=as_json)


@app.command()
def leave(
    state: options.State = None, config: options.ConfigFile = None, as_json: options.Json = False
) -> None:
    """Stand alone again, with this host's copy of the people."""
    from heartlatch.store import Store
    from heartlatch.store.folder import daemon_lock
    from heartlatch.store.site import joining

    folder = options.state_folder(state, config)
    with Store.open(folder) as store, daemon_lock(folder):
        joining.leave(store, user_name())
    result({"left": True}, "Left the site. Remove [site] from the configuration.", as_json=as_json)


@app.command("list")
def list_(
    state: options.State = None, config: options.ConfigFile = None, as_json: options.Json = False
) -> None:
    """List the site's hosts, and when each was last heard."""
    from heartlatch.store.site.hosts import hosts_of
    from heartlatch.store.site.reports import take_survey

    with _site(state, config) as site:
        hosts = hosts_of(site)
        survey = take_survey(site, hosts)
    rows = [
        {
            "host": name,
            "state": survey.state(name, survey.began),
            "heard": survey.heard(name),
            "has": one["has"],
        }
        for name, one in sorted(hosts.items())
    ]
    table(rows, ("host", "state", "heard", "has"), as_json=as_json)


@app.command()
def forget(
    host: Annotated[str, typer.Argument(metavar="HOST")],
    state: options.State = None,
    config: options.ConfigFile = None,
    as_json: options.Json = False,
) -> None:
    """Free the door and sensor ids of a host that is gone."""
    from heartlatch.store.site import hosts

    with _site(state, config) as site:
        hosts.forget(site, host, user_name())
    result({"forgotten": host}, f"Forgot {host}.", as_json=as_json)


@app.command()
def recover(
    state: options.State = None, config: options.ConfigFile = None, as_json: options.Json = False
) -> None:
    """Give a site that was put back from an older dump what this host has seen since."""
    from heartlatch.store.site import joining

    with _site(state, config, identified=False) as site:
        count = joining.recover(site, user_name())
    text = f"The site has all that this host has seen; {count} people were brought up to date."
    result({"recovered": count}, text, as_json=as_json)


@app.command("publish-rules")
def publish_rules(config: options.ConfigFile = None, as_json: options.Json = False) -> None:
    """Make this configuration's time zone, holidays and schedules those of every host."""
    from heartlatch.access.events import admin_act, changes_between
    from heartlatch.daemon.config import Config
    from heartlatch.store.door_rules import calendar_settings
    from heartlatch.store.notes import CALENDAR

    loaded = Config.load(options.config_file(config))
    calendar = loaded.calendar.model_dump(mode="json")
    with _site(loaded.state, None) as site:
        changes = changes_between(calendar_settings(site.notes.get(CALENDAR)), calendar_settings(calendar))
        act = admin_act("publish_rules", user_name(), changes=changes)
        site.audit.record([act], {CALENDAR: calendar}, revise=True)
    result(
        calendar,
        f"Published {len(loaded.schedules)} schedules and {len(loaded.holidays)} holidays.",
        as_json=as_json,
    )


@contextmanager
def _site(state: Path | None, config: Path | None, *, identified: bool = True) -> Iterator[Site]:
    with options.open_store(state, config, create=False) as store:
        if not store.site:
            raise StoreError(
                "This host is in no site. Add [site] to its configuration, then: heartlatch site join"
            )
        if identified:
            store.site.identify()
        yield store.site
