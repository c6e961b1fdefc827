import subprocess
from pathlib import Path

import numpy as np
import pytest

from heartlatch.drivers.recordings import Recording, read, read_leads, write_wfdb
from heartlatch.ecg.peaks import find_peaks
from rig.programs import ALICE, HEARTLATCH, LAB, cli, lines


def test_a_batch_keeps_rates_lengths_and_leads_and_survives_bad_files(data, tmp_path):
    thumbs = min((data / "heartprint/Session-1/002").iterdir())
    good = [data / "ptbxl/records100/00000/00001_lr", data / "ecg-id/Person_01/rec_1.hea", thumbs]
    (flat := tmp_path / "flat.txt").write_text("5\n" * 3000)
    done = cli(
        "deid", good[0], "missing", flat, *good[1:], "--rate", 250, "--out", tmp_path / "a/b", "--json"
    )
    assert done.returncode == 2
    assert "missing: there is no such file" in done.stderr
    assert "flat.txt: no heartbeat" in done.stderr
    assert [line["recording"] for line in lines(done)] == list(map(str, good))
    assert len(list((tmp_path / "a/b").iterdir())) == 2 * len(good)
    for line in lines(done):
        before, after = read_leads(line["recording"], 250), read_leads(line["output"])
        assert [(one.rate, len(one.samples), one.lead or "ECG") for one in before] == [
            (one.rate, len(one.samples), one.lead) for one in after
        ]


def test_nothing_written_names_the_owner_and_no_two_runs_agree(tmp_path):
    samples = ALICE.record().samples
    channels = [Recording(samples, 250, "ECG Smith", "Smith"), Recording(samples**2, 250, "Pleth")]
    record = write_wfdb(tmp_path / "smith", channels, ["Smith, born 1960"])
    original = {file: file.read_bytes() for file in tmp_path.iterdir()}
    runs = [cli("deid", record, "--out", tmp_path, "--json") for _ in range(2)]
    assert "left out 1 channel" in runs[0].stderr
    assert all(file.read_bytes() == content for file, content in original.items())
    first, second = (Path(line["output"]) for done in runs for line in lines(done))
    header = first.with_suffix(".hea").read_text()
    assert [len(line.split()) for line in header.splitlines()] == [4, 9]  # no date, comment or other channel
    assert "smith" not in header.lower()
    assert first != second
    assert not np.allclose(read(first).samples, read(second).samples)


def test_a_record_is_one_input_by_any_of_its_files_and_a_folder_gives_all_of_its_own(tmp_path):
    (ward := tmp_path / "ward/beds").mkdir(parents=True)
    (tmp_path / "empty").mkdir()
    for name in ("rec_1", "rec_2", "long_1", "long_2"):
        write_wfdb(ward / name, [ALICE.record(8)])
    (ward / "long.hea").write_text("long/2 1 250 4000\nlong_1 2000\nlong_2 2000\n")
    (ward / "rec_1.xws").write_text("settings of a viewer")
    np.savetxt(ward / "rec_1.txt", ALICE.record(8).samples)
    paths = [*sorted(ward.glob("rec_1.*")), ward / "rec_1", ward.parent, tmp_path / "empty"]
    done = cli("deid", *paths, "--rate", 250, "--out", tmp_path / "out", "--json")
    named = [Path(line["recording"]).name for line in lines(done)]
    assert named == ["rec_1.dat", "rec_1.txt", "long.hea", "rec_2.hea"]
    assert (done.returncode, done.stderr.count("error:")) == (2, 1)
    assert done.stderr.count("a single lead is drawn as normal") == 1
    assert "empty: it is a folder with no recording in it" in done.stderr


@pytest.mark.parametrize(
    ("option", "warning"),
    [(("--method", "low-pass"), "may still be recognised"), (("--strength", 0.4), "links")],
)
def test_keeping_more_comes_with_a_warning(tmp_path, option, warning):
    done = cli("deid", write_wfdb(tmp_path / "alice", [ALICE.record()]), *option, "--out", tmp_path)
    assert done.returncode == 0
    assert warning in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("deid", "x", "--out", "out", "--strength", "nan"), "from 0 to 1"),
        (("deid", "x", "--out", "file"), "Cannot make the folder"),
    ],
)
def test_bad_usage_names_its_cause(tmp_path, arguments, cause):
    (tmp_path / "file").touch()
    done = cli(*arguments, cwd=tmp_path)
    assert done.returncode == 2
    assert cause in done.stderr


def test_record_can_save_only_the_deidentified_signal(tmp_path, broker, stack):
    (config := tmp_path / "heartlatch.toml").write_text(f'state = "state"\n{broker.toml}{LAB}')
    record = write_wfdb(tmp_path / "alice", [raw := ALICE.record(100)])
    command = [
        HEARTLATCH,
        "simulate",
        record,
        "--sensor",
        "lab",
        "--speed",
        "10",
        "--loop",
        "--config",
        config,
    ]
    stack.callback(stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL)).terminate)
    done = cli(
        "record", "--sensor", "lab", "--seconds", 10, "--deid", "--out", tmp_path / "take", "--config", config
    )
    assert done.returncode == 0, done.stderr
    saved = read(tmp_path / "take")
    assert saved.seconds == 10
    assert len(find_peaks(saved.samples, saved.rate)) >= 6
    assert np.isin(saved.samples.round(7), raw.samples.round(7)).mean() < 0.05
