"""Moving a host into a site, and out again."""

import sqlalchemy as sa

from heartlatch.access.events import admin_act
from heartlatch.access.rules import Calendar
from heartlatch.errors import StoreError
from heartlatch.store import Store, schema
from heartlatch.store.database import Database
from heartlatch.store.mirror import mirror_people, revisions
from heartlatch.store.postgres import SiteSettings
from heartlatch.store.records import found, identify
from heartlatch.store.site import Site
from heartlatch.store.vault import Vault, write_key


def join(store: Store, settings: SiteSettings, calendar: Calendar, actor: str) -> int:
    """Hand this host's people and audit trail to the site, which is made if it is new. Returns how many people.

    If it is cut short it can be run again.
    """
    if store.site:
        raise StoreError(f"This host is already in the site {store.site.settings.database}.")
    store.examine()
    if not settings.key_file.exists():
        _refuse_if_founded(settings)
        write_key(settings.key_file)
    database = settings.connect()
    if not database.version():
        found(database, "site")
    site = Site(settings, identify(database), store)
    _refuse_clashes(store.database, site.database)
    moved = mirror_people(store.database, site.database, remove=False)
    shared = {"calendar": calendar.model_dump(mode="json"), "calibration": store.notes.get("calibration")}
    new = {name: value for name, value in shared.items() if site.notes.get(name) is None}
    site.audit.record([admin_act("join", actor, detail=settings.name)], new, revise=True)
    site.forward()
    store.audit.record([], {"site": _membership(settings, site.identity), "pulled": None}, revise=True)
    site.pull()
    return moved


def leave(store: Store, actor: str) -> None:
    """Stand alone again, with the people and the audit records that this host has."""
    if not store.site:
        raise StoreError("This host is in no site.")
    notes = dict.fromkeys(("site", "forwarded", "calendar", "site lockdowns"))
    store.audit.record([admin_act("leave", actor)], notes | {"lockdowns": store.lockdowns()}, revise=True)


def confirm_membership(store: Store, settings: SiteSettings | None) -> None:
    """Refuse a configuration and a store that disagree on being in a site, and note any new settings."""
    if store.site and settings:
        store.notes.put("site", _membership(settings, store.site.identity))
    elif store.site:
        raise StoreError(
            "This host is in a site, but has no [site] table. Put it back, or: heartlatch site leave"
        )
    elif settings:
        raise StoreError("This host has not joined its site yet. Run: heartlatch site join")


def _membership(settings: SiteSettings, identity: str) -> dict[str, object]:
    """The note by which every command knows that a store is only a copy."""
    return {"settings": settings.model_dump(mode="json"), "identity": identity}


def _refuse_if_founded(settings: SiteSettings) -> None:
    if Database(settings.engine(), Vault(b""), settings.database).version():
        raise StoreError(f"The site already has a key. Copy it from another host to {settings.key_file}.")


def _refuse_clashes(ours: Database, site: Database) -> None:
    """One name or badge for two people would let the wrong one in."""

    def census(database: Database) -> tuple[dict[str, str], dict[str, str], set[str]]:
        people = schema.people.c
        with database.reading() as connection:
            badges = connection.execute(
                sa.select(people.badge, people.name).where(people.badge.is_not(None))
            ).all()
            return (
                revisions(connection),
                dict(badges),
                set(connection.scalars(sa.select(schema.memberships.c.name))),
            )

    (names, badges, groups), (their_names, their_badges, their_groups) = census(ours), census(site)
    clashes = {name for name, revision in names.items() if their_names.get(name, revision) != revision}
    clashes |= {name for badge, name in badges.items() if their_badges.get(badge, name) != name}
    clashes |= (names.keys() & their_groups) | (groups & their_names.keys())
    if clashes:
        raise StoreError(
            f"The site already has the name or the badge of: {', '.join(sorted(clashes)[:20])}. "
            "Rename or erase them on this host, and join again."
        )
