"""Small sealed values, by name: lockouts, alarms, the calibration, the ends of the audit chain."""

import json
from typing import Any

import sqlalchemy as sa

from heartlatch.store.database import Database
from heartlatch.store.schema import notes

# Built once: every commit of a door's event runs these, and building one costs more than running it.
_NAMED = notes.c.name == sa.bindparam("note")
_READ, _UPDATE = sa.select(notes.c.sealed).where(_NAMED), notes.update().where(_NAMED)


class Notes:
    """JSON values. The methods that take a connection join its transaction."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, name: str) -> Any:  # noqa: ANN401
        """A note's value, or None."""
        with self._database.reading() as connection:
            return self.read(connection, name)

    def put(self, name: str, value: object) -> None:
        """Keep a value that concerns this host alone."""
        with self._database.writing() as connection:
            self.write(connection, name, value)

    def read(self, connection: sa.Connection, name: str) -> Any:  # noqa: ANN401
        """A note's value, or None."""
        sealed = connection.scalar(_READ, {"note": name})
        return None if sealed is None else json.loads(self._database.vault.unseal(f"note {name}", sealed))

    def write(self, connection: sa.Connection, name: str, value: object) -> None:
        """Set a note's value."""
        sealed = self._database.vault.seal(f"note {name}", json.dumps(value).encode())
        if not connection.execute(_UPDATE, {"note": name, "sealed": sealed}).rowcount:
            connection.execute(notes.insert().values(name=name, sealed=sealed))
