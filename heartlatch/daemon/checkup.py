"""Everything that a configuration depends on, examined. Each finding that is not sound names its fix."""

import asyncio
import grp
import os
import stat
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from heartlatch.access.names import EVERYONE, fold
from heartlatch.actors import user_name
from heartlatch.daemon.clock import Clock
from heartlatch.daemon.config import Config
from heartlatch.daemon.doors.checks import check_badges, check_lines
from heartlatch.daemon.events.topics import incoming_topics, outgoing_topics, unlock_topics
from heartlatch.daemon.findings import Finding
from heartlatch.drivers.mqtt.rights import Rights, try_rights
from heartlatch.drivers.mqtt.settings import BrokerSettings
from heartlatch.drivers.probe import capture_sensor
from heartlatch.drivers.sensors import SensorSettings, rate_advice
from heartlatch.errors import HeartlatchError
from heartlatch.store import Store
from heartlatch.store.folder import DATABASE_FILE, KEY_FILE
from heartlatch.store.ledger import ledger_folders
from heartlatch.store.notes import CLOCK, SHARED_BADGES
from heartlatch.store.roster import Roster, Snapshot

_NAMED_TOPICS = 10  # in one finding
_LISTEN_S = 5.0  # time for a board to boot, and then to be timed

type States = Mapping[str, Mapping[str, Any]]
"""What the running daemon says of each sensor."""


def examine(
    config: Config, states: States | None, health: Mapping[str, Any] | None = None
) -> Iterator[Finding]:
    """All findings. `states` is None if no daemon runs, and only then are sensors' ports opened."""
    yield from _permissions(config)
    yield from _store_and_clock(config)
    if health:
        yield from _daemon(health)
    if config.site and config.site.remote and config.site.url.query["sslmode"] != "verify-full":
        yield Finding(
            "site", "warning", "The server's certificate is not fully checked. Remove sslmode from the URL."
        )
    if config.mqtt:
        yield from _broker(config, config.mqtt)
    yield from _doors(config)
    yield from check_lines(config)
    yield from asyncio.run(_sensors(config, states))


def _permissions(config: Config) -> Iterator[Finding]:
    state, user = config.state, user_name(os.getuid())
    nearest = next(folder for folder in (state, *state.parents) if os.path.lexists(folder))
    if not os.path.isdir(nearest) or not os.access(nearest, os.R_OK | os.W_OK | os.X_OK):  # noqa: PTH112
        fix = "Run this as the daemon's user, or set state to a folder of yours."
        yield Finding("permissions", "problem", f"{user} cannot keep the state in {nearest}. {fix}")
        return
    if nearest == state:
        yield from _ownership(state, user)
    exposed = [
        path
        for path in dict.fromkeys([state, *config.secret_files])
        if os.path.exists(path) and path.stat().st_mode & stat.S_IRWXO  # noqa: PTH110
    ]
    for path in exposed:
        yield Finding("permissions", "warning", f"Every user can get at {path}. Run: chmod o-rwx {path}")
    if not exposed:
        yield Finding("permissions", "ok", f"{user} can keep the state in {state}, and secrets are private.")


def _ownership(state: Path, user: str) -> Iterator[Finding]:
    """Root is the usual culprit: its checks all pass, and the files that it makes are closed to the daemon."""
    if (owner := user_name(state.stat().st_uid)) != user:
        fix = f"Run this with `sudo -u {owner}`."
        yield Finding("permissions", "warning", f"{user} may get at what {owner} cannot. {fix}")
    for file in (state / DATABASE_FILE, state / KEY_FILE):
        if os.path.exists(file) and not os.access(file, os.R_OK):  # noqa: PTH110
            fix = f"Run `sudo chown -R {owner}: {state}`."
            yield Finding("permissions", "problem", f"{user} may not read {file}. {fix}")


def _store_and_clock(config: Config) -> Iterator[Finding]:
    latest, enrol = None, "Nobody is enrolled yet. Run `heartlatch enroll`."
    if not any(os.path.lexists(config.state / name) for name in (DATABASE_FILE, KEY_FILE)):
        yield Finding("store", "warning", enrol)
    else:
        try:
            with Store.open(config.state, config.site) as store:
                latest, shared = store.notes.get(CLOCK), store.notes.get(SHARED_BADGES)
                store.database.examine()
                records = sum(1 for _ in store.audit.verify())
                snapshot = Roster(store, config.matcher.build(), caching=False).snapshot
                if store.site:
                    store.site.verify()
                outside = store.rollback.ledger.outside
        except HeartlatchError as error:
            yield Finding("store", "problem", str(error))
        else:
            people = len(snapshot.people)
            yield from _rules(config, snapshot)
            yield from check_badges(config, snapshot.people, shared)
            yield from (Finding("store", "problem", advice) for advice in snapshot.alarms.values())
            for copy in config.state.glob("damaged-*"):
                yield Finding(
                    "store", "warning", f"{copy} holds people's data. Delete it when you are content."
                )
            if not outside:
                fix = f"Make {ledger_folders(config.state)[0]}, owned by the daemon's user."
                yield Finding(
                    "store", "warning", f"An older copy of the state folder would not be noticed. {fix}"
                )
            sound = Finding("store", "ok", f"It is sound; people: {people}, audit records: {records}.")
            yield sound if people else Finding("store", "warning", enrol)
    now = Clock(latest).now()
    said = f"It is {now.wall:%Y-%m-%d %H:%M} UTC"
    fix = "Run `timedatectl set-ntp true`, or `heartlatch doors trust-clock` if that time is right."
    doubt = Finding(
        "clock", "problem", f"{said}, by a clock that has gone back, leapt ahead or was never set. {fix}"
    )
    yield Finding("clock", "ok", f"{said}.") if now.trusted else doubt


def _daemon(health: Mapping[str, Any]) -> Iterator[Finding]:
    """What the running daemon finds, which may be otherwise than what a new connection does."""
    advice = {
        "store": "It cannot use its store, or its copy of the site is too old. Its log says why.",
        "audit": "It cannot write the audit trail. Check the disk.",
        "broker": "Its broker is away or slow, or refuses a topic. Its log says which.",
        "site": "It is not following the site, so changes made elsewhere do not reach it. Its log says why.",
    }
    problems = [text for part, text in advice.items() if not health[part]]
    problems += [text for name, text in health["alarms"].items() if "rolled_back" not in name]  # found above
    yield from (Finding("daemon", "problem", text) for text in problems)
    if not problems:
        yield Finding("daemon", "ok", f"Version {health['version']} is running.")


def _rules(config: Config, snapshot: Snapshot) -> Iterator[Finding]:
    names = {EVERYONE, *(fold(name) for one in snapshot.people.values() for name in (one.name, *one.groups))}
    for name in sorted(snapshot.ambiguous):
        yield Finding(
            "people", "warning", f"Several people or groups are called {name!r}. Rename all but one."
        )
    schedules = (snapshot.calendar or config).schedules
    for name, door in config.doors.items():
        for who, schedule in ((entry.who, entry.schedule) for entry in door.entries):
            if fold(who) not in names:
                yield Finding(f"door {name}", "warning", f"It allows {who!r}, who is no person and no group.")
            if schedule and schedule not in schedules:
                fix = "Run `heartlatch site publish-rules`."
                yield Finding(f"door {name}", "problem", f"The site has no schedule {schedule!r}. {fix}")


def _broker(config: Config, broker: BrokerSettings) -> Iterator[Finding]:
    read, written = incoming_topics(config), outgoing_topics(config)
    try:
        rights = asyncio.run(try_rights(broker, read=read, written=written, commands=unlock_topics(config)))
    except HeartlatchError as error:
        yield Finding("broker", "problem", f"{error} Start the broker, or correct the [mqtt] table.")
        return
    yield Finding("broker", "ok", "Connected to {}:{}.".format(*broker.address))
    yield from _topics(rights)


def _topics(rights: Rights) -> Iterator[Finding]:
    yield from (Finding("topics", "problem", refusal) for refusal in rights.refusals)
    for cause, topics in rights.untried.items():
        more = f" and {len(topics) - _NAMED_TOPICS} more" if len(topics) > _NAMED_TOPICS else ""
        yield Finding("topics", "warning", f"Not proven: {', '.join(topics[:_NAMED_TOPICS])}{more}. {cause}")
    if not (rights.refusals or rights.untried):
        counts = f"topics read: {len(rights.read)}, written: {len(rights.written)}"
        yield Finding("topics", "ok", f"The broker lets the daemon use each one; {counts}.")


def _doors(config: Config) -> Iterator[Finding]:
    for name, door in config.doors.items():
        check = f"door {name}"
        if not (door.outputs or door.wireless_locks or (config.mqtt and door.mqtt_unlock)):
            yield Finding(check, "warning", "It drives no lock. Give it outputs.")
        for port in filter(None, (getattr(device, "serial", None) for device in door.devices)):
            yield _port_fault(check, port) or Finding(check, "ok", f"{port} can be used.")


def _port_fault(check: str, port: Path, sensor: str | None = None) -> Finding | None:
    if not port.exists():
        others = sorted(str(other) for other in Path("/dev").glob("tty[AU][CS][MB]*"))
        fix = f"Plug it in, or set serial to one of {', '.join(others)}." if others else "Plug it in."
        if sensor and not port.is_relative_to("/dev"):
            play = f"heartlatch simulate --sensor {sensor} --synthetic 0 --loop"
            fix = (
                f"A simulated sensor has a port only while it plays. Start `{play}` in another terminal, "
                f"and run this again. If the sensor is real: {fix}"
            )
        return Finding(check, "problem", f"{port} is not there. {fix}")
    if not port.is_char_device():
        return Finding(check, "problem", f"{port} is not a serial port. Correct serial.")
    if not os.access(port, os.R_OK | os.W_OK):
        groups = {group.gr_gid: group.gr_name for group in grp.getgrall()}
        user, group = user_name(os.getuid()), groups.get(port.stat().st_gid, "dialout")
        fix = f"Give it a udev rule, or run `sudo usermod -aG {group} {user}` and log in again."
        return Finding(check, "problem", f"{user} may not use {port}. {fix}")
    return None


async def _sensors(config: Config, states: States | None) -> list[Finding]:
    async def examined(name: str, settings: SensorSettings) -> Finding:
        check = f"sensor {name}"
        if settings.serial and (fault := _port_fault(check, settings.serial, name)):
            return fault
        if states is not None:
            return _as_reported(check, settings, states.get(name))
        if settings.serial:
            return await _as_heard(check, settings)
        return Finding(check, "ok", f"To see what it sends, run `heartlatch probe {settings.mqtt}`.")

    none = [Finding("sensors", "problem", "There is none. `heartlatch probe` prints a table to add.")]
    return await asyncio.gather(*(examined(*sensor) for sensor in config.sensors.items())) or none


def _as_reported(check: str, settings: SensorSettings, state: Mapping[str, Any] | None) -> Finding:
    if not state:
        return Finding(
            check, "warning", "No word of it from the daemon. Reload that, and run this as its user."
        )
    if not state["connected"]:
        return Finding(
            check, "warning", "The running daemon does not hear it. Check its power, and see the log."
        )
    if state["dropped"] and not state["rate"]:
        return Finding(
            check, "warning", "The running daemon has dropped some of its input. The log says why."
        )
    return _by_rate(check, settings, state["rate"])


async def _as_heard(check: str, settings: SensorSettings) -> Finding:
    deadline, probe = time.monotonic() + _LISTEN_S, f"Run `heartlatch probe {settings.serial}`."
    try:
        capture = await capture_sensor(settings, BrokerSettings(), lambda _: time.monotonic() > deadline)
    except HeartlatchError as error:
        return Finding(check, "problem", str(error))
    if capture.sound:
        return _by_rate(check, settings, capture.rate)
    if capture.dropped:
        return Finding(
            check, "problem", f"It does not speak {settings.format} at {settings.port_baud} baud. {probe}"
        )
    return Finding(check, "warning", f"It was silent for {_LISTEN_S:g} s. {probe}")


def _by_rate(check: str, settings: SensorSettings, rate: float | None) -> Finding:
    if rate is None:
        return Finding(check, "ok", "It is connected. Hold both electrodes to have its rate measured too.")
    if advice := rate_advice(rate, settings.rate):
        return Finding(check, "problem", f"It {advice}.")
    return Finding(check, "ok", f"It sends {rate:g} samples a second.")
