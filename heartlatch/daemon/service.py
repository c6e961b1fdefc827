"""The daemon's life: start, tick, reload, stop."""

import asyncio
import gc
import logging
import signal
import sys
import time
from contextlib import AsyncExitStack, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

from heartlatch import __version__
from heartlatch.access.events import admin_act
from heartlatch.daemon import systemd
from heartlatch.daemon.config import Config
from heartlatch.daemon.tasks import Tasks, abandonable
from heartlatch.daemon.web.api.hosts import own_report
from heartlatch.daemon.web.api.local import admin_socket
from heartlatch.daemon.wiring import Wiring
from heartlatch.errors import ConfigError, HeartlatchError, StoreError
from heartlatch.extras import require
from heartlatch.store import Store
from heartlatch.store.folder import DATABASE_FILE, KEY_FILE, daemon_lock
from heartlatch.store.site.joining import confirm_membership

_LIBRARIES = {"gpio": "gpiod", "osdp": "osdp"}  # by device type, which is also the extra's name
_TICK_S = 0.2
_SWITCH_S = 0.0002  # SQLite gives up the GIL at every row, and a commit would wait the default 5 ms for each
_CLOCK_S = 1.0
_CHORES_S = 3600.0
_SETTLE_S = 0.5
_COUNTING_REST_S = 0.005  # between turns at counting visits
_GIVING_WAY_S = 0.3  # the same while someone is at a door, which then seldom has to share the interpreter
_COUNTED_REST_S = 30.0  # and once all are counted
_REPLACED = -1  # stands among the signals for a store that has taken the place of the open one
_HUNG_S = 15.0  # longer than any wait for the store's lock

log = logging.getLogger(__name__)


async def serve(file: Path) -> None:
    """Run until SIGTERM or SIGINT; reload on SIGHUP."""
    signals: asyncio.Queue[int] = asyncio.Queue(8)
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, _enqueue, signals, number)
    log.info("heartlatch %s", __version__)
    config: Config | None = _load(file)
    previous = None
    while config:
        with Store.open(config.state, config.site) as store, daemon_lock(config.state):
            store.rollback.take_over(previous or store.database.vault)
            confirm_membership(store, config.site)
            config, previous = await _serve_store(store, config, file, signals), store.database.vault
            if store.rollback.replaced and store.state.is_dir():
                log.warning("the store was replaced, so its records are set aside for the new one")
                store.rollback.set_aside()


async def _serve_store(
    store: Store, config: Config, file: Path, signals: asyncio.Queue[int]
) -> Config | None:
    """Run on one store. If another takes its place, returns the configuration with which to go on."""
    async with AsyncExitStack() as stack:
        wiring, tasks = Wiring(store, config), Tasks()
        stack.push_async_callback(tasks.stop)
        stack.push_async_callback(wiring.close)
        await stack.enter_async_context(admin_socket(wiring))
        if config.console:
            from heartlatch.daemon.web.console.server import console

            await stack.enter_async_context(console(wiring, config.console))
        tasks.supervise("journal", wiring.journal.run)
        tasks.supervise("store", wiring.rules.run)
        tasks.supervise("ticks", partial(_tick, wiring))
        tasks.supervise("clock", partial(_watch_clock, wiring))
        await wiring.apply(config)
        tasks.supervise("replay guard", wiring.services.history.run_saving)
        tasks.supervise("adaptation", wiring.services.learner.run)
        if wiring.uplink:
            tasks.supervise("site", wiring.uplink.run_pulling)
            tasks.supervise("site claim", wiring.uplink.run_claiming)
            tasks.supervise("site audit", wiring.uplink.run_pushing)
            tasks.supervise("site reports", partial(wiring.uplink.run_reporting, partial(own_report, wiring)))
            tasks.supervise("site doors", partial(wiring.follow_site, wiring.uplink))
        tasks.start("state folder", _await_replacement(wiring, signals))
        tasks.supervise("chores", partial(_do_chores, wiring))
        if config.console:
            tasks.supervise("visits", partial(_count_visits, wiring))
        sys.setswitchinterval(_SWITCH_S)
        gc.freeze()  # or each full collection walks every module and every person, and holds up a door
        stack.callback(gc.unfreeze)
        wiring.tick()
        _ready(wiring)
        while (number := await signals.get()) == signal.SIGHUP:
            await _reload(file, wiring)
        wiring.save_clock()
        if number != _REPLACED:
            systemd.notify("STOPPING=1")
            log.info("stopping")
        return wiring.wanted if number == _REPLACED else None


async def _await_replacement(wiring: Wiring, signals: asyncio.Queue[int]) -> None:
    """Report when another store is in the state folder, and whoever copies it there has finished."""
    seen = None
    while True:
        await asyncio.sleep(_SETTLE_S)
        before, seen = seen, wiring.rules.replaced and _sizes(wiring.store.state)
        if seen and seen == before:
            return _enqueue(signals, _REPLACED)


def _sizes(state: Path) -> dict[str, int] | None:
    """The size of each file in the folder, once it has a store and a key."""
    with suppress(OSError):
        sizes = {file.name: file.stat().st_size for file in state.iterdir()}
        if sizes.get(DATABASE_FILE) and sizes.get(KEY_FILE):
            return {name: size for name, size in sizes.items() if not name.endswith("-wal")}
    return None


def _enqueue(signals: asyncio.Queue[int], number: int) -> None:
    if signals.empty() or (number != signal.SIGHUP and not signals.full()):
        signals.put_nowait(number)


def _load(file: Path) -> Config:
    config = Config.load(file)
    if not config.sensors:
        raise ConfigError(f"{file} has no sensor. Add a [sensors.<id>] table.")
    if config.mqtt:
        config.mqtt.credentials()
    for device in (device for door in config.doors.values() for device in (*door.devices, door.emergency)):
        if (kind := getattr(device, "type", "")) in _LIBRARIES:
            require(kind, _LIBRARIES[kind])
    return config


def _ready(wiring: Wiring, trouble: str = "") -> None:
    people = len(wiring.rules.roster.snapshot.people)
    summary = f"doors={len(wiring.doors)} sensors={len(wiring.sensors)} people={people}"
    log.info("ready: %s", summary)
    systemd.notify("READY=1", f"STATUS={summary}{trouble}")


async def _reload(file: Path, wiring: Wiring) -> None:
    systemd.notify_reloading()
    try:
        config = await asyncio.to_thread(_load, file)
        for key in ("state", "matcher", "site", "console"):
            if getattr(config, key) != getattr(wiring.config, key):
                raise ConfigError(f"A new {key} needs a restart.")
        await wiring.apply(config)
    except (HeartlatchError, OSError) as error:
        log.error("reload refused, so the old configuration stays: %s", error)  # noqa: TRY400
        _ready(wiring, "; the reload was refused, see the log")
    else:
        wiring.journal.record(admin_act("reload", "signal"))
        log.info("reloaded %s", file)
        _ready(wiring)


async def _tick(wiring: Wiring) -> None:
    """Pass time to every door. The watchdog is fed only while doors, store and journal all make progress."""
    interval, fed = systemd.watchdog_seconds(), 0.0
    while True:
        await asyncio.sleep(_TICK_S)
        wiring.tick()
        now = time.monotonic()
        if (
            interval
            and now - fed > interval
            and now - min(wiring.rules.polled, wiring.journal.busy_since or now) < _HUNG_S
        ):
            systemd.notify("WATCHDOG=1")
            fed = now


async def _watch_clock(wiring: Wiring) -> None:
    while True:
        await asyncio.to_thread(wiring.clock.check)
        await asyncio.sleep(_CLOCK_S)


async def _count_visits(wiring: Wiring) -> None:
    """Keep the visits counted, so that the console need not wait for that."""
    while True:
        counted = True
        with suppress(StoreError):  # which the store and the site report themselves
            counted = await abandonable(wiring.visits.advance, wiring.weeks())
        if counted:
            await asyncio.sleep(_COUNTED_REST_S)
        else:
            busy = any(runner.door.busy for runner in wiring.doors.values())
            await asyncio.sleep(_GIVING_WAY_S if busy else _COUNTING_REST_S)


async def _do_chores(wiring: Wiring) -> None:
    """Each hour, note the time and the length of the audit trail, and apply the trail's retention."""
    while True:
        wiring.save_clock()
        await abandonable(wiring.store.rollback.reconcile)
        now, days = wiring.clock.now(), wiring.config.audit_days
        if days and now.trusted:
            await abandonable(wiring.store.audit.prune, now.wall - timedelta(days), "retention")
        await asyncio.sleep(_CHORES_S)
