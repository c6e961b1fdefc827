import gc
import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

from heartlatch.store.folder import prepare
from heartlatch.testing.programs import Mosquitto
from rig import forked
from rig.programs import Daemon, Subscriber, enrol_alice_and_bob

gc.set_threshold(50_000)  # since a full collection walks every library that the tests have loaded
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings."""
    folder = Path(os.environ.get("HEARTLATCH_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"No recordings in {folder}: set HEARTLATCH_DATA (see docs/development.md).")
    return folder


@pytest.fixture(autouse=True)
def _quick_commands(request, monkeypatch):
    """Most tests are not about how a command starts. Those that are run the installed program."""
    if not request.node.get_closest_marker("installed"):
        monkeypatch.setattr("rig.programs.run_command", forked.run)
        monkeypatch.setattr(Daemon, "launch", forked.launch)


@pytest.fixture
def stack():
    """Ends whatever a test has started."""
    with ExitStack() as started:
        yield started


@pytest.fixture
def broker(tmp_path, stack):
    return stack.enter_context(Mosquitto(tmp_path)).start()


@pytest.fixture
def subscriber(broker, stack):
    return stack.enter_context(Subscriber(broker))


@pytest.fixture(scope="session")
def unused_state(tmp_path_factory):
    """A store that was never opened, which is much quicker to copy than to make."""
    prepare(folder := tmp_path_factory.mktemp("unused"))
    return folder


@pytest.fixture
def state(tmp_path, unused_state):
    """A state folder in which alice (badge 1001, staff) and bob (badge 1002) are enrolled."""
    shutil.copytree(unused_state, tmp_path / "state")
    enrol_alice_and_bob(tmp_path / "state")
    return tmp_path / "state"


@pytest.fixture
def start(tmp_path, stack):
    """Starts the daemon on a configuration, and fails the test if it logs a traceback."""
    daemons = []

    def started(toml, env=None):
        daemons.append(stack.enter_context(Daemon(tmp_path, toml, env)))
        return daemons[-1].start()

    yield started
    for daemon in daemons:
        assert "Traceback" not in daemon.log, daemon.log
        assert "Unable to clean up" not in daemon.log, daemon.log
