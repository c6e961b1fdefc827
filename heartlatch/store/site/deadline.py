"""A PostgreSQL connection that gives up on a server which has stopped answering.

No timeout of TCP's or of the server's does that: the kernel of a frozen server still acknowledges every packet.
"""

import logging
import time
from typing import Any

import psycopg
from psycopg.rows import TupleRow

from heartlatch.store.database import call_seconds

log = logging.getLogger(__name__)


class _DeadlineConnection(psycopg.Connection[TupleRow]):
    def wait(self, *arguments: Any, **options: Any) -> Any:  # noqa: ANN401
        """Every exchange with the server passes through here, and is cut off at its deadline."""
        seconds, began = call_seconds.get(), time.monotonic()
        options.setdefault("timeout", seconds)
        try:
            return super().wait(*arguments, **options)
        except psycopg.OperationalError as error:
            if time.monotonic() - began < seconds:
                raise
            log.warning("site: the database did not answer within %g s, so its connection is closed", seconds)
            self.close()
            raise psycopg.OperationalError(f"it did not answer within {seconds:g} s") from error


def connect_with_deadline(
    _dialect: object, _record: object, arguments: list[Any], options: dict[str, Any]
) -> psycopg.Connection[TupleRow]:
    """Open a connection, as SQLAlchemy's `do_connect` event asks."""
    return _DeadlineConnection.connect(*arguments, **options)
