import os
import subprocess
import sys

from tests.rig import ROOT, cli, lines, outcomes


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
