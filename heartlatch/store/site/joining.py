"""Moving a host into a site and out again, and giving a site back what it has lost."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import uuid4

from heartlatch.access.events import Alarm, admin_act
from heartlatch.access.names import fold
from heartlatch.access.people import Person, employee_key
from heartlatch.access.revocations import Kind
from heartlatch.access.rules import Calendar
from heartlatch.errors import StoreError, UnconfirmedError
from heartlatch.store import Store
from heartlatch.store.database import Database
from heartlatch.store.mirror import copy_chain, copy_people, differences
from heartlatch.store.notes import (
    CALENDAR,
    CALIBRATION,
    CLAIM,
    FORWARDED,
    PULLED,
    SITE,
    SITE_LOCKDOWN,
    Membership,
    Note,
)
from heartlatch.store.profiles import batches
from heartlatch.store.records import found, identify
from heartlatch.store.rotation import add_next_key, reseal, rotate
from heartlatch.store.site.hosts import hosts_of
from heartlatch.store.site.postgres import SiteSettings
from heartlatch.store.site.sync import SHARED_NOTES, OlderSiteError, Site
from heartlatch.store.traces import HeardTrace
from heartlatch.store.vault import Vault, write_key

_MOST_NAMES = 20  # in a message


def join(
    store: Store, settings: SiteSettings, calendar: Calendar, actor: str, *, confirmed: bool = False
) -> tuple[Site, int]:
    """Hand this host's people and audit trail to the site, which is made if it is new.

    Returns the site, and how many people it was given. If it is cut short it can be run again.
    """
    if store.site:
        raise StoreError(f"This host is already in the site {store.site.settings.database}.")
    store.database.examine()
    if not settings.key_file.exists():
        _refuse_if_founded(settings)
        write_key(settings.key_file)
    database = settings.connect()
    if not database.version():
        found(database, "site")
    site = Site(settings, identify(database), store, store.copy_mark)
    if "*" in store.lockdowns() and "*" not in site.lockdowns():
        raise StoreError("This host is in lockdown, which would lock the whole site. End that first.")
    newcomers = _ours_to_give(site, "Rename or erase them on this host, and join again.")
    erased = _erased_alone(site)
    if not confirmed:
        _ask_about_names(site, newcomers, erased)
    for person in erased:
        site.own_people.change(person.id, {"suspended": True}, actor)
    _keep_to_itself(site, erased)
    site.exchange_revocations()
    copy_people(store, site, ids := [person.id for person in newcomers])
    for some in batches(ids):
        heard = store.traces.of(some, "door")
        site.traces.add_touches([HeardTrace(id_, trace) for id_, traces in heard.items() for trace in traces])
    shared: dict[Note[Any], object] = {
        CALENDAR: calendar.model_dump(mode="json"),
        CALIBRATION: store.notes.get(CALIBRATION),
    }
    new = {name: value for name, value in shared.items() if site.notes.get(name) is None}
    site.audit.record([admin_act("join", actor, detail=settings.name)], new, revise=True)
    site.forward()
    store.audit.record([], {SITE: _membership(settings, site.identity), PULLED: None}, revise=True)
    site.pull()
    return site, len(newcomers)


def leave(store: Store, actor: str) -> None:
    """Stand alone again, with the people and the audit records that this host has."""
    if not store.site:
        raise StoreError("This host is in no site.")
    notes: dict[Note[Any], None] = dict.fromkeys((SITE, FORWARDED, CALENDAR, CLAIM, SITE_LOCKDOWN))
    store.audit.record([admin_act("leave", actor)], notes, revise=True)
    store.set_alarm(Alarm.SITE_ROLLED_BACK, None, actor)


def recover(site: Site, actor: str) -> int:
    """Give a site that was put back from a dump whatever this host has seen since. Returns how many people."""
    site.database.takes_retired_keys = True  # the dump may be from before a rotation
    site.identify()
    if (vault := site.database.vault).key in vault.ring.retired:
        reseal(site, vault.ring.current, actor)
    site.exchange_revocations()
    try:
        site.verify()
    except OlderSiteError:
        _remove_the_departed(site)
        people = _ours_to_give(
            site, "Rename or erase the newer one on a host with no alarm, and run this again."
        )
        copy_people(site.local, site, [person.id for person in people])
        copy_chain(site.local, site, site.identity)
        notes = {name: site.local.notes.get(name) for name in SHARED_NOTES}
        site.audit.record([admin_act("recover", actor, detail=site.settings.name)], notes, revise=True)
    else:
        people = []
    site.forward()
    site.pull()
    return len(people)


def rotate_site_key(store: Store, actor: str, *, confirmed: bool) -> Path:
    """Give the site a new key, once its other hosts have that. Returns the key file."""
    if not (site := store.site):
        raise StoreError("This host is in no site. Leave out --site.")
    site.verify()
    file, others = site.settings.key_file, sorted(hosts_of(site).keys() - {site.settings.name})
    is_new = add_next_key(site, file)
    if others and (is_new or not confirmed):
        text = f"The next key is in {file}. Copy that file to {', '.join(others)}"
        if is_new:
            raise StoreError(f"{text}, and then run this again. Nothing else has changed yet.")
        raise UnconfirmedError(f"{text} first: a host without it gets no more changes.")
    rotate(site, file, actor)
    return file


def confirm_membership(store: Store, settings: SiteSettings | None) -> None:
    """Refuse a configuration and a store that disagree on being in a site, and note any new settings."""
    if store.site and settings:
        store.notes.put(SITE, _membership(settings, store.site.identity))
    elif store.site:
        raise StoreError(
            "This host is in a site, but has no [site] table. Put it back, or: heartlatch site leave"
        )
    elif settings:
        raise StoreError("This host has not joined its site yet. Run: heartlatch site join")


def refuse_clashes(arriving: Collection[Person], staying: Collection[Person], message: str) -> None:
    """One name or badge for two people would let the wrong one in. The names go into the message's braces."""
    names, numbers = (
        {fold(person.name) for person in staying},
        {one for person in staying for one in _numbers(person)},
    )
    taken = names | {fold(group) for person in staying for group in person.groups}
    clashes = [
        person.name
        for person in arriving
        if fold(person.name) in taken
        or not numbers.isdisjoint(_numbers(person))
        or not names.isdisjoint(map(fold, person.groups))
    ]
    if clashes:
        raise StoreError(message.format(", ".join(sorted(clashes)[:_MOST_NAMES])))


def _numbers(person: Person) -> list[str]:
    employee = [f"employee {employee_key(person.employee_number)}"] if person.employee_number else []
    return person.numbers + person.lost_numbers + employee


def _ours_to_give(site: Site, advice: str) -> list[Person]:
    """This host's people who differ from the site's, but for those whom the site has changed since they parted."""
    ours, theirs = (
        {one.person.id: one.person for one in side.own_people.search()} for side in (site.local, site)
    )
    seen = site.seen()
    with site.database.reading() as connection:
        erased = {one.person_id for one in site.revocations.in_force(connection, Kind.ERASED)}
    with site.local.database.reading() as connection:
        erased |= {one.person_id for one in site.local.revocations.in_force(connection, Kind.ERASED)}
    newer = theirs.keys() & site.audit.people_since(seen.time) if seen else theirs.keys()
    giving = {
        id_: ours[id_] for id_ in differences(site.local, site)[0] if id_ not in newer and id_ not in erased
    }
    staying = [person for id_, person in theirs.items() if id_ not in giving and id_ not in erased]
    refuse_clashes(giving.values(), staying, f"The site already has the name or the badge of: {{}}. {advice}")
    return list(giving.values())


def _remove_the_departed(site: Site) -> None:
    """Remove those whom only the dump has. A dump from 0.1.0 may have them under an id that no revocation names."""
    seen = site.seen()
    departed = {*differences(site.local, site)[1]} - site.audit.people_since(seen.time if seen else "")
    with site.database.writing(revise=True) as connection:
        for person_id in departed:
            site.profiles.reduce(connection, person_id, None)


def _erased_alone(site: Site) -> list[Person]:
    """The site's people whom this host has erased while it stood alone."""
    with site.local.database.reading() as connection:
        erased = {one.person_id for one in site.local.revocations.in_force(connection, Kind.ERASED)}
    return [one.person for one in site.own_people.search() if one.person.id in erased]


def _ask_about_names(site: Site, newcomers: Collection[Person], erased: Collection[Person]) -> None:
    with site.database.reading() as connection:
        former = site.allow_lists.former_names(connection, {person.name: person.id for person in newcomers})
    sentences = {
        "The site has erased or renamed someone called {}. This host's person of that name would be admitted.": former,
        "This host has erased {}, whom the site still has. They would be suspended there.": [
            person.name for person in erased
        ],
    }
    if said := [
        text.format(", ".join(sorted(names)[:_MOST_NAMES])) for text, names in sentences.items() if names
    ]:
        raise UnconfirmedError(" ".join(said))


def _keep_to_itself(site: Site, erased: Collection[Person]) -> None:
    """What a host did alone must neither lift the site's revocations nor delete the site's people."""
    local = site.local
    with local.database.writing(revise=True) as connection:
        theirs = local.revocations.against(connection, *(person.id for person in erased))
        local.revocations.lift(connection, theirs + local.revocations.in_force(connection, Kind.REMOVED))
    lifted = {id_ for id_, is_lifted in local.revocations.marks(shared=True) if is_lifted}
    standing = sorted(id_ for id_, is_lifted in site.revocations.marks() if id_ in lifted and not is_lifted)
    site.revocations.adopt([replace(one, id=uuid4().hex) for one in site.revocations.get(standing)])


def _membership(settings: SiteSettings, identity: str) -> Membership:
    """The note by which every command knows that a store is only a copy."""
    return {"settings": settings.model_dump(mode="json"), "identity": identity}


def _refuse_if_founded(settings: SiteSettings) -> None:
    if Database(settings.engine(), Vault(b""), settings.database).version():
        raise StoreError(f"The site already has a key. Copy it from another host to {settings.key_file}.")
