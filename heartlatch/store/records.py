"""What any database of heartlatch's holds, be it a host's or a site's."""

import secrets

from heartlatch.access.events import Event, admin_act
from heartlatch.errors import DamagedStoreError
from heartlatch.store.audit import Audit
from heartlatch.store.database import Database
from heartlatch.store.notes import Notes
from heartlatch.store.people import People
from heartlatch.store.traces import Traces


class Records:
    """A database's contents. Making one touches nothing. `identity` names its own audit chain."""

    def __init__(self, database: Database, identity: str) -> None:
        self.database, self.identity = database, identity
        self.notes = Notes(database)
        self.audit = Audit(database, self.notes, identity)
        self.traces = Traces(database)
        self.own_people = People(database, self.audit, self.traces)

    def switch_lockdown(self, note: str, door: str, actor: str | None, *, on: bool) -> None:
        """Add a door to the lockdowns in a note, or remove it. With no actor, that is only bookkeeping."""
        with self.database.writing(revise=True) as connection:
            doors = set(self.notes.read(connection, note) or ())
            self.notes.write(connection, note, sorted(doors | {door} if on else doors - {door}))
            if actor:
                act = admin_act("lockdown" if on else "lockdown_ended", actor, detail=door)
                self.audit.append(connection, act)


def found(database: Database, name: str, first: Event | None = None) -> None:
    """Set up a database under an identity that no other has, with a new audit chain."""
    database.migrate()
    identity = f"{name}-{secrets.token_hex(4)}"
    Records(database, identity).audit.record([first or admin_act("create", name)], {"identity": identity})


def identify(database: Database) -> str:
    """Bring a database up to date and read its identity, which also proves the key."""
    if database.version():
        database.migrate()
        if identity := Notes(database).get("identity"):
            return str(identity)
    raise DamagedStoreError(f"The store {database.name} is empty or damaged.")
