import pytest

from rig.programs import LAB, Daemon, Postgres


@pytest.fixture
def database(stack):
    return stack.enter_context(Postgres()).start()


@pytest.fixture
def host(tmp_path, broker, database, stack):
    """A host with one door, both named so. North has the `state` fixture's folder."""

    def made(name, more=""):
        (folder := tmp_path if name == "north" else tmp_path / name).mkdir(exist_ok=True)
        toml = broker.toml + database.toml(name, tmp_path / "site.key") + more + LAB.replace("lab", name)
        return stack.enter_context(Daemon(folder, toml))

    return made


@pytest.fixture
def building(state):
    """The state folder, which `in_a_building` replaces with a running building."""
    return state
