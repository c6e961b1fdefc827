"""The daemon's life: start, tick, reload, stop."""

import asyncio
import gc
import logging
import signal
import time
from contextlib import AsyncExitStack
from pathlib import Path

from heartlatch.access.events import admin_act
from heartlatch.daemon import systemd
from heartlatch.daemon.admin.local import admin_socket
from heartlatch.daemon.config import Config
from heartlatch.daemon.host import Host
from heartlatch.daemon.tasks import Tasks
from heartlatch.daemon.wiring import Wiring
from heartlatch.errors import ConfigError, HeartlatchError
from heartlatch.extras import require
from heartlatch.store import Store, daemon_lock
from heartlatch.store.joining import confirm_membership

_LIBRARIES = {"gpio": "gpiod", "osdp": "osdp"}  # by device type, which is also the extra's name
_TICK_S = 0.2
_HUNG_S = 15.0  # longer than any wait for the store's lock

log = logging.getLogger(__name__)


async def serve(file: Path) -> None:
    """Run until SIGTERM or SIGINT; reload on SIGHUP."""
    signals: asyncio.Queue[int] = asyncio.Queue(8)
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, _enqueue, signals, number)
    config = _load(file)
    async with AsyncExitStack() as stack:
        store = stack.enter_context(Store.open(config.state, config.site))
        stack.enter_context(daemon_lock(config.state))
        confirm_membership(store, config.site)
        host, tasks = Host(store, config.matcher), Tasks()
        wiring = Wiring(host, config)
        stack.push_async_callback(tasks.stop)
        stack.push_async_callback(wiring.close)
        await stack.enter_async_context(admin_socket(wiring))
        if config.console:
            from heartlatch.daemon.console.server import console

            await stack.enter_async_context(console(wiring, config.console))
        tasks.supervise("journal", host.journal.run)
        tasks.supervise("store", host.follow_store)
        tasks.supervise("clock", lambda: _tick(wiring))
        await wiring.apply(config)
        tasks.supervise("replay guard", host.memory.run_saving)
        tasks.supervise("adaptation", host.memory.run_learning)
        if host.uplink:
            tasks.supervise("site", host.uplink.run_pulling)
            tasks.supervise("site audit", host.uplink.run_pushing)
        tasks.supervise("chores", host.do_chores)
        gc.freeze()  # or each full collection walks every module and every person, and holds up a door
        _ready(wiring)
        while await signals.get() == signal.SIGHUP:
            await _reload(file, wiring)
        systemd.notify("STOPPING=1")
        log.info("stopping")
        host.save_clock()


def _enqueue(signals: asyncio.Queue[int], number: int) -> None:
    if signals.empty() or (number != signal.SIGHUP and not signals.full()):
        signals.put_nowait(number)


def _load(file: Path) -> Config:
    config = Config.load(file)
    if not config.sensors:
        raise ConfigError(f"{file} has no sensor. Add a [sensors.<id>] table.")
    if config.mqtt:
        config.mqtt.credentials()
    for device in (device for door in config.doors.values() for device in door.devices):
        if (kind := getattr(device, "type", "")) in _LIBRARIES:
            require(kind, _LIBRARIES[kind])
    return config


def _ready(wiring: Wiring, trouble: str = "") -> None:
    people = len(wiring.host.roster.snapshot.people)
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
        wiring.host.journal.record(admin_act("reload", "signal"), lambda _: None)
        log.info("reloaded %s", file)
        _ready(wiring)


async def _tick(wiring: Wiring) -> None:
    """Pass time to every door. The watchdog is fed only while doors, store and journal all make progress."""
    host, interval, fed = wiring.host, systemd.watchdog_seconds(), 0.0
    while True:
        await asyncio.sleep(_TICK_S)
        wiring.tick(host.clock.now())
        now = time.monotonic()
        if (
            interval
            and now - fed > interval
            and now - min(host.polled, host.journal.busy_since or now) < _HUNG_S
        ):
            systemd.notify("WATCHDOG=1")
            fed = now
