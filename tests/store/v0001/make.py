"""How the files beside this one were made. It runs only in a checkout of fd6ba93, whose format they have.

    python make.py FOLDER

Everyone is synthetic, and the keys protect nothing.
"""

import json
import os
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from heartlatch.access.events import Event, admin_act
from heartlatch.access.people import Person
from heartlatch.access.playback import enrol_on, hear
from heartlatch.access.replay import trace
from heartlatch.access.rules import Calendar
from heartlatch.daemon.console.accounts import Accounts
from heartlatch.models.enrolment import fit
from heartlatch.simulator import SyntheticPerson
from heartlatch.store import Store, joining
from heartlatch.store.audit import Search
from heartlatch.store.backup import back_up, restore
from heartlatch.store.postgres import SiteSettings
from tests.rig import Postgres


def sitting(seed, visit=0):
    return hear(SyntheticPerson(seed).record(15, visit=visit).samples, 250)


def enrol(store, name, seed, *, visit=0, replace=False, **profile):
    enrolment = enrol_on([sitting(seed, visit)], "file")
    store.people.enrol(Person(name=name, **profile), enrolment, "olga", replace=replace)


def visits(store, name, count, door="front"):
    time.sleep(0.005)
    now, common = datetime.now(UTC), {"door": door, "sensor": door, "beats": 6, "seconds": 4.83}
    grants = [Event("grant", "match", now, person=name, **common) for _ in range(count - 1)]
    store.audit.record([*grants, Event("deny", "no_match", now, claim=name, **common)])
    time.sleep(0.005)


def save_trail(records, name):
    Path(name).write_text(json.dumps(list(records.audit.export(Search()))))


def alone():
    with Store.open(state := Path("alone")) as store:
        enrol(store, "alicia", 0, badge="70011001", groups=["staff"], consent="Signed by alicia")
        enrol(store, "bob", 4)
        enrol(store, "Quentin Leaver", 3, badge="70011004")
        enrol(store, "dora", 5, badge="70011005", groups=["Research"])
        enrol(store, "John Smith", 6, groups=["research"])
        enrol(store, "john smith", 7)
        for name, count in (("alicia", 1500), ("bob", 30), ("Quentin Leaver", 20), ("dora", 10)):
            visits(store, name, count)
        store.people.change("alicia", {"name": "alice"}, "olga")
        store.people.adapt("alice", fit(sitting(0, 1).frames, "front", adapted=True), "sensor front")
        store.traces.add_touches([("alice", trace(sitting(0, 1).frames))])
        store.people.erase("bob", "olga")
        enrol(store, "bob", 1, badge="70011002")
        Accounts(store).set_password("olga", "correct horse battery", "olga")
        Path("token").write_text(Accounts(store).issue_token("payroll", "program", "olga"))
        back_up(store, Path("backup.db"), "olga")
        restore(state, Path("backup.db"), None, "olga")
        visits(store, "alice", 1000)
        visits(store, "bob", 5)
        store.audit.record([admin_act("export_audit", "olga", detail='{"person":"Quentin Leaver"}')])
        store.people.erase("Quentin Leaver", "olga")
        enrol(store, "dora", 5, visit=1, replace=True, badge="70011006")
        store.people.change("bob", {"suspended": True}, "olga")
        store.lock_down("back", "olga", on=True)
        store.notes.put("lockouts", {"person/dora": [9, time.time()], "door/back": [2, time.time()]})
        save_trail(store, "alone.json")


def site():
    with Postgres().start() as server:
        for name in ("north", "south"):
            socket.gethostname = lambda name=name: name
            settings = SiteSettings(database=server.url, key_file=Path("site.key"), name=name)
            with Store.open(Path(name)) as store:
                enrol(store, *{"north": ("alicia", 0), "south": ("bob", 1)}[name], groups=["staff"])
                joining.join(store, settings, Calendar(), "olga")
        with Store.open(Path("north")) as north, Store.open(Path("south")) as south:
            enrol(north, "Quentin Leaver", 3, badge="70011004")
            for host, door in ((north, "north"), (south, "south")):
                host.site.claim([f"door {door}", f"sensor {door}"])
                host.catch_up()
                visits(host, "alicia", 1200, door)
                visits(host, "Quentin Leaver", 3, door)
            north.people.change("alicia", {"name": "alice", "badge": "70011001"}, "olga")
            north.people.erase("Quentin Leaver", "olga")
            for host in (north, south):
                host.catch_up()
                host.site.forward()
            north.people.change("bob", {"suspended": True}, "olga")  # south is cut off from here on
            north.catch_up()
            visits(south, "alice", 7, "south")
            save_trail(north.site, "site.json")
            save_trail(south, "south.json")
        dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", server.url], text=True)
        Path("site.sql").write_text("".join(line for line in dump.splitlines(True) if line[0] != "\\"))


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        socket.gethostname = lambda: "alone"
        alone()
        site()
        with tarfile.open(target / "stores.tar.xz", "w:xz") as archive:
            for path in sorted(Path().iterdir()):
                archive.add(path, filter=anonymous)
