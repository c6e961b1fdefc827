"""Which host of a site has which doors and sensors. No two hosts ever have the same one."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from heartlatch.access.events import admin_act
from heartlatch.access.rules import Policy
from heartlatch.errors import ConfigError, NotFoundError
from heartlatch.store.notes import CLAIM, CLAIMS, HostClaim, report_note
from heartlatch.store.site.sync import Site

# Cards that were cloned share the first of these, but a Raspberry Pi's serial number still tells them apart.
_MACHINE_IDS = Path("/etc/machine-id"), Path("/sys/firmware/devicetree/base/serial-number")


class Claim:
    """One daemon's hold on its host's name, and on the doors and sensors that go with it.

    The name belongs to one state folder on one machine. Each claim starts a new term, so that of two exact
    copies of a machine only the later one goes on.
    """

    def __init__(self, site: Site, state: Path) -> None:
        self._site, self._local, self._name = site, site.local, site.settings.name
        self._place = site.database.vault.original.sign(
            repr([*_machine(), str(state.resolve())]).encode()
        ).hex()
        self._term = 0
        confirmed = self._local.notes.get(CLAIM) or {}
        ours = (confirmed.get("place"), confirmed.get("name")) == (
            self._place,
            self._name,
        )
        self.held: frozenset[str] = frozenset(confirmed["has"] if ours else ())
        self.others: dict[
            str, HostClaim
        ] = {}  # the other hosts' claims, as they were last seen beside this one

    def make(self, wanted: Collection[str], doors: Mapping[str, Policy]) -> None:
        """Claim these, such as "door front", and give up all others. Raises ConfigError if they are taken."""
        site = self._site
        site.identify()
        with self._local.database.reading() as connection:
            lives = self._local.audit.chains.hosts(connection)  # a restored store has had other identities
        with site.database.writing() as connection:
            hosts = site.notes.read(connection, CLAIMS) or {}
            ours = hosts.get(self._name, {})
            if ours.get("place") and (ours["place"] != self._place or ours["store"] not in lives):
                raise self._lost(
                    f"Another host is already called {self._name}. Give this one another site.name"
                )
            for other, theirs in hosts.items():
                if other != self._name and (clash := {*theirs["has"]} & {*wanted}):
                    self._hold(self.held - {*theirs["has"]})
                    raise ConfigError(
                        f"Host {other} already has {min(clash)}, and the two would share topics. "
                        f"Rename it or, if that host is gone, run `heartlatch site forget {other}`."
                    )
            term = max(ours.get("term", 0), self._term) + 1
            entry: HostClaim = {
                "has": [*wanted],
                "place": self._place,
                "store": self._local.identity,
                "term": term,
            }
            site.notes.write(connection, CLAIMS, hosts | {self._name: entry})
            site.door_rules.declare(connection, self._name, doors, None)
        self._term, self.others = term, {name: one for name, one in hosts.items() if name != self._name}
        self._hold(wanted)

    def assume(self, wanted: Collection[str]) -> None:
        """The site is away. A host that has only just been migrated goes on with the doors that it had."""
        if self._local.notes.get(CLAIM) == {"inherited": True}:
            self._hold(wanted)

    def stands(self) -> bool:
        """Whether the site still lists this claim. Raises ConfigError if another daemon has taken its place."""
        hosts = hosts_of(self._site)
        ours = hosts.pop(self._name, {})
        if self._term and ours.get("term", 0) > self._term:
            raise self._lost(
                f"Another daemon has started as host {self._name}. Stop it, and restart this one"
            )
        if stands := (ours.get("term"), ours.get("place")) == (self._term, self._place):
            self.others = hosts
        return stands

    def _lost(self, cause: str) -> ConfigError:
        self._hold(())
        return ConfigError(f"{cause} or, if that host is gone, run `heartlatch site forget {self._name}`.")

    def _hold(self, parts: Collection[str]) -> None:
        """Serve only these, also after a restart while the site is away."""
        self.held = frozenset(parts)
        note: HostClaim = {"name": self._name, "place": self._place, "has": sorted(parts)}
        if note != self._local.notes.get(CLAIM):
            self._local.notes.put(CLAIM, note)


def hosts_of(site: Site) -> dict[str, HostClaim]:
    """Every host's claim, by its name."""
    return dict(site.notes.get(CLAIMS) or {})


def forget(site: Site, host: str, actor: str) -> None:
    """Take a host that is gone off the site's list."""
    with site.database.writing() as connection:
        hosts = site.notes.read(connection, CLAIMS) or {}
        if hosts.pop(host, None) is None:
            raise NotFoundError(f"The site has no host {host!r}. `heartlatch site list` shows them.")
        site.notes.write(connection, CLAIMS, hosts)
        site.notes.write(connection, report_note(host), None)
        changes = site.door_rules.declare(connection, host, {}, None)
        site.audit.append(connection, admin_act("forget_host", actor, detail=host, changes=changes))


def _machine() -> list[bytes]:
    ids = []
    for file in _MACHINE_IDS:
        with suppress(OSError):
            ids.append(file.read_bytes())
    return ids
