"""The daemon's log leaves the process's logging as it found it."""

import logging

from heartlatch.daemon.events.logs import logging_to_stderr


def test_the_log_takes_its_handler_and_its_level_away_again(capsys, caplog):
    root, own = logging.getLogger(), logging.getLogger("heartlatch")
    before = [*root.handlers], root.level, own.level
    with logging_to_stderr(events_to_stdout=False):
        own.info("news")
        logging.getLogger("library").info("chatter")
        logging.getLogger("library").warning("trouble")
    assert (root.handlers, root.level, own.level) == before
    assert [line.split()[-2:] for line in capsys.readouterr().err.splitlines()] == [
        ["INFO", "news"],
        ["WARNING", "trouble"],
    ]
    assert caplog.messages == ["news", "trouble"]  # so a handler that was there before has stayed
