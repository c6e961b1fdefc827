"""Logging that never blocks the event loop."""

import json
import logging
import os
import queue
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import QueueHandler, QueueListener

from heartlatch.access.events import Event, EventType

_BACKLOG = 10_000  # lines; past this they are dropped, and the audit trail still has every event
_quoted = json.JSONEncoder(ensure_ascii=False).encode
_QUIET = {"schema", "time", "event_type"}

_events = logging.getLogger("heartlatch.events")


def log_event(event: Event) -> None:
    """One line for an event. Values are quoted, so that a name cannot forge a line."""
    payload = event.payload()
    shown = {key: value for key, value in payload.items() if value is not None and key not in _QUIET}
    shown["id"] = shown.pop("id")
    fields = " ".join(f"{key}={_quoted(value)}" for key, value in shown.items())
    level = logging.WARNING if event.event_type is EventType.ALARM else logging.INFO
    _events.log(level, "%s %s", event.event_type, fields, extra={"payload": payload})


class _Lossy(QueueHandler):
    def enqueue(self, record: logging.LogRecord) -> None:
        with suppress(queue.Full):
            super().enqueue(record)


class _AsJson(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(vars(record)["payload"])


@contextmanager
def logging_to_stderr(*, events_to_stdout: bool) -> Iterator[None]:
    """Write the log from a thread of its own and, if asked, each door's events as JSON lines too."""
    lines = logging.StreamHandler()
    clock = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "
    lines.setFormatter(logging.Formatter(f"{clock}%(levelname)s %(message)s"))
    events = logging.StreamHandler(sys.stdout)
    events.setFormatter(_AsJson())
    events.addFilter(lambda record: bool(getattr(record, "payload", {}).get("door")))
    backlog: queue.Queue[logging.LogRecord] = queue.Queue(_BACKLOG)
    listener = QueueListener(backlog, *([lines, events] if events_to_stdout else [lines]))
    # The handler is on the root, so that a library's warning cannot block the event loop either.
    handler, root, own = _Lossy(backlog), logging.getLogger(), logging.getLogger("heartlatch")
    level = own.level
    listener.start()
    root.addHandler(handler)
    own.setLevel(logging.INFO)
    try:
        yield
    finally:
        own.setLevel(level)
        root.removeHandler(handler)
        with suppress(queue.Full):
            listener.stop()
