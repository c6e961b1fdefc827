import json
import os
import subprocess
import sys
from urllib.request import urlopen

import pytest

from heartlatch.testing.programs import free_port
from rig.programs import HEARTLATCH, ROOT, cli, lines, outcomes

pytestmark = pytest.mark.installed


def test_the_demo_runs_from_a_built_wheel_outside_the_checkout(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path / "installed", ROOT], check=True)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "installed")}
    where = [sys.executable, "-c", "import heartlatch; print(heartlatch.__file__)"]
    assert str(tmp_path) in subprocess.check_output(where, cwd=tmp_path, env=environment, text=True)
    done = cli("demo", "--json", cwd=tmp_path, env=environment)
    assert done.returncode == 0
    assert outcomes(lines(done)) == ["alice", "bob", "carol", "dave", "no_match", "no_match"]
    assert {event["door"] for event in lines(done)} == {"front", "lab"}


def test_the_demo_runs_on_ecg_id(data):
    done = cli("demo", "--data", data / "ecg-id", "--json")
    assert done.returncode == 0
    assert {event["event_type"] for event in lines(done)} == {"grant", "deny"}


def test_the_console_demo_goes_on_until_it_is_stopped(tmp_path):
    command = [HEARTLATCH, "demo", "--console", "--json", "--port", str(port := free_port())]
    options = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "env": os.environ | {"TMPDIR": str(tmp_path)},
    }
    with subprocess.Popen(command, text=True, **options) as demo:
        try:
            assert json.loads(demo.stdout.readline())["door"] in {"front", "lab"}
            password = next(line for line in demo.stderr if "password" in line).split()[-1]
            login = json.dumps({"name": "demo", "password": password}).encode()
            with urlopen(f"http://127.0.0.1:{port}/api/login", login) as answer:
                assert json.load(answer)["role"] == "operator"
        finally:
            demo.terminate()
        assert "Traceback" not in demo.communicate()[1]
    assert demo.returncode == 0
    assert not list(tmp_path.iterdir())
