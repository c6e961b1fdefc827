from contextlib import ExitStack, contextmanager

import pytest

from rig.console import Console
from rig.programs import FRONT, enrol_alice_and_bob


@contextmanager
def serving(folder, toml, tls=None):
    enrol_alice_and_bob(folder / "state")
    with Console(folder, toml, tls) as console:
        yield console.start()
        assert console.stop() == 0
    assert "Traceback" not in console.log, console.log


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    """One daemon for a whole module, with alice, bob and the door front."""
    with serving(tmp_path_factory.mktemp("console"), f"{FRONT}doors.front.unlock_seconds = 60") as started:
        yield started


@pytest.fixture
def serve(tmp_path):
    """Starts a daemon for one test."""
    with ExitStack() as stack:
        yield lambda toml, tls=None: stack.enter_context(serving(tmp_path, toml, tls))
