"""A de-identified signal opens no door and enrols nobody, and no heart is taken for one."""

import numpy as np
import pytest
from scipy.signal import butter, lfilter, resample_poly

from heartlatch.access.playback import enrol_on, track_recording, track_recordings
from heartlatch.drivers.recordings import Recording, read, read_leads, recordings_in, write_wfdb
from heartlatch.ecg.watermark import is_watermarked
from heartlatch.errors import EnrolmentError
from heartlatch.privacy import Method
from heartlatch.privacy.leads import Ecg
from heartlatch.privacy.methods import alter
from rig.programs import ALICE, BADGE_LAB, cli, lines, play

SECONDS = np.arange(20 * 250) / 250


def shared(recording, method=Method.PROTOTYPES, strength=0.5):
    [samples] = alter(Ecg.of([recording]), method, strength, np.random.default_rng(0))
    return Recording(samples, recording.rate)


@pytest.mark.parametrize(
    ("sensor", "rate"),
    [
        (lambda x: x, 250),
        (lambda x: (512 - 200 * x).round(), 250),
        (lambda x: resample_poly(x, 2, 5), 100),
        (lambda x: resample_poly(x, 2, 1), 510),  # and 2 % too fast
        (lambda x: lfilter(*butter(2, (0.5, 24), "band", fs=250), x), 250),
        (lambda x: x + 0.2 * np.sin(2 * np.pi * 50 * SECONDS) + 0.3 * np.sin(SECONDS), 250),
        (lambda x: x + np.random.default_rng(0).normal(0, 0.015, len(x)), 250),
    ],
)
def test_any_three_beats_give_it_away_through_any_sensor(sensor, rate):
    frames = track_recording(sensor(shared(ALICE.record(20)).samples), rate).frames
    assert len(frames) > 15
    assert all(is_watermarked(frames[first : first + 3]) for first in range(len(frames) - 2))


def test_every_lead_of_twelve_carries_it(data):
    ecg = Ecg.of(read_leads(data / "ptbxl/records100/00000/00008_lr"))
    signals = alter(ecg, Method.PROTOTYPES, 0, np.random.default_rng(0))
    usable = [
        one.frames for one in track_recordings([(lead, 100) for lead in signals]) if len(one.frames) > 2
    ]
    assert len(usable) > 8
    assert all(is_watermarked(frames[:3]) for frames in usable)


@pytest.mark.parametrize("method", Method)
@pytest.mark.parametrize("strength", [0, 0.5])
def test_no_method_gives_something_to_enrol_on_even_beside_a_real_recording(method, strength):
    real, drawn = ALICE.record(20), shared(ALICE.record(20, visit=1), method, strength)
    sittings = [track_recording(one.samples, one.rate) for one in (drawn, real)]
    with pytest.raises(EnrolmentError):
        enrol_on(sittings[:1], "file")
    if len(sittings[0].frames) > 2:
        with pytest.raises(EnrolmentError, match="de-identified"):
            enrol_on(sittings, "file")


def test_real_hearts_do_not_carry_it(data):
    paths = [
        *recordings_in(data / "heartprint/Session-1")[::8],
        *recordings_in(data / "ptbxl/records100")[:60],
    ]
    tracked = track_recordings([((one := read(path, 250, None)).samples, one.rate) for path in paths])
    assert sum(len(one.frames) for one in tracked) > 800
    assert not any(is_watermarked(one.heard) for one in tracked)


def test_only_a_test_door_admits_a_copy_that_would_match(state, start, broker, subscriber):
    copy = shared(ALICE.record(12, visit=1), Method.LOW_PASS, 0)  # which keeps nearly all of her
    record = write_wfdb(state.parent / "copy", [copy])
    [checked] = lines(cli("check", record, "--claim", "alice", "--state", state, "--json"))
    assert (checked["event_type"], checked["reason"]) == ("deny", "replay")
    refused = cli("enroll", "alice", record, "--force", "--state", state)
    assert (refused.returncode, "de-identified" in refused.stderr) == (2, True)

    test_door = BADGE_LAB.replace("lab", "bench") + "doors.bench.replay_guard = false\n"
    daemon = start(broker.toml + BADGE_LAB + test_door)
    for count, door in enumerate(("lab", "bench"), 1):
        subscriber.publish(f"heartlatch/door/{door}/badge", "1001")
        subscriber.sees(f"door/{door}/state", prompt="touch")
        play((broker, f"ecg/{door}"), copy)
        daemon.events(count)
    denial, grant = daemon.events(2)
    assert (denial["reason"], grant["person"]) == ("replay", "alice")
    assert denial["detail"].startswith("This is a de-identified recording")
