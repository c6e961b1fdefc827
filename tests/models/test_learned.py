from functools import cache
from itertools import product

import numpy as np
import pytest
from scipy.signal import butter, resample_poly, sosfilt

from heartlatch.access.playback import decisions, enrol_on, track_recording
from heartlatch.drivers.recordings import read
from heartlatch.ecg.frames import SLOTS, Frame
from heartlatch.ecg.tracker import Beat
from heartlatch.errors import HeartlatchError
from heartlatch.evaluation.datasets import HEARTPRINT_RATE_HZ, heartprint
from heartlatch.models.learned import LearnedMatcher
from heartlatch.models.learned.calibration import MIN_PEOPLE
from heartlatch.models.learned.encoder import SIGNATURE_SIZE
from heartlatch.models.learned.gallery import HOPELESS_BEATS, MIN_BEATS
from heartlatch.models.learned.model import Model
from heartlatch.models.matcher import MatchRequest, Question
from heartlatch.models.mean_beat import VIEW_SIZE
from heartlatch.simulator.synthetic import SyntheticPerson

MATCHER = LearnedMatcher()
ANYONE = Question()
THRESHOLD = MATCHER.model.calibration.threshold


@cache
def sitting(seed, visit=1):
    recording = SyntheticPerson(seed).record(visit=visit)
    return track_recording(recording.samples, recording.rate)


@cache
def enrolment(seed, visit=0):
    return enrol_on([sitting(seed, visit)], "file")


def gallery(**people):
    return MATCHER.gallery({name: MATCHER.template([enrolment(seed)]) for name, seed in people.items()})


def verdict(gallery, seed, question=ANYONE):
    return sitting(seed).decision(gallery, question).verdict


@pytest.mark.parametrize("question", [ANYONE, Question("bob")])
def test_a_member_is_granted_early_but_never_on_too_few_beats(question):
    decision = sitting(1).decision(gallery(alice=0, bob=1), question)
    assert (decision.verdict.reason, decision.verdict.person) == ("match", "bob")
    assert MIN_BEATS <= len(decision.frames) <= 6


@pytest.mark.parametrize("question", [ANYONE, Question("alice"), Question("nobody")])
def test_a_stranger_is_denied_and_nobody_is_named(question):
    denial = verdict(gallery(alice=0, bob=1), 2, question)
    assert (denial.reason, denial.person) == ("no_match", None)


def test_a_member_is_denied_under_another_members_claim():
    assert verdict(gallery(alice=0, bob=1), 1, Question("alice")).reason == "no_match"


def test_requests_that_are_judged_together_get_the_verdicts_that_they_get_alone():
    door, flat = gallery(alice=0, bob=1), [Frame(np.zeros(SLOTS), 0.8)] * 6
    groups = [sitting(seed).frames[:count] for count in (0, 2, 3, 6, 12) for seed in range(12)] + [flat]
    questions = ANYONE, Question("bob")
    requests = [
        MatchRequest(tuple(group), *rest) for group in groups for rest in product(questions, (False, True))
    ]
    together = door.judge_each(requests)
    alone = [door.judge(frames, question, final=final) for frames, question, final in requests]
    assert together == alone
    assert [one.score for one in together if one] == pytest.approx(
        [one.score for one in alone if one], abs=1e-3
    )
    assert {one.person or one.reason for one in together if one} == {
        "alice",
        "bob",
        "no_match",
        "poor_signal",
    }


def test_a_clear_stranger_need_not_wait_to_the_end():
    waits = [len(sitting(seed).decision(gallery(alice=0), ANYONE).frames) for seed in range(1, 6)]
    assert min(waits) == HOPELESS_BEATS


def test_an_empty_gallery_matches_nobody():
    assert verdict(gallery(), 0).reason == "no_match"
    assert gallery().scores(sitting(0).frames) == {}
    assert gallery().lookalikes("alice") == []


def test_a_person_with_no_enrolment_matches_nothing():
    assert (
        verdict(MATCHER.gallery({"alice": MATCHER.template([])}), 0, Question("alice")).reason == "no_match"
    )


def test_too_few_beats_wait_and_are_then_a_poor_signal():
    noise = [Frame(slots, 0.8) for slots in np.random.default_rng(0).normal(size=(12, SLOTS)).cumsum(axis=1)]
    assert gallery(alice=0).judge(noise, ANYONE, final=True).reason != "match"
    for frames in ([], sitting(0).frames[: MIN_BEATS - 1], [Frame(np.zeros(SLOTS), 0.8)] * 9):
        assert gallery(alice=0).judge(frames, ANYONE, final=False) is None
        assert gallery(alice=0).judge(frames, ANYONE, final=True).reason == "poor_signal"


def test_lookalikes_are_denied_unless_a_badge_tells_them_apart():
    enrolled = {"alice": enrolment(0), "twin": enrolment(0, visit=2), "bob": enrolment(1)}
    door = MATCHER.gallery({name: MATCHER.template([one]) for name, one in enrolled.items()})
    assert [door.lookalikes(name) for name in enrolled] == [["twin"], ["alice"], []]
    assert verdict(door, 0).reason == "no_match"
    assert verdict(door, 0, Question("alice")).person == "alice"
    assert verdict(door, 1).person == "bob"


def test_every_enrolment_counts_even_from_another_lead():
    door = MATCHER.gallery({"alice": MATCHER.template([enrolment(0), enrolment(0, visit=2), enrolment(3)])})
    assert [verdict(door, seed).person for seed in (0, 3, 2)] == ["alice", "alice", None]


def test_the_threshold_rises_as_the_rate_falls_and_the_gallery_grows():
    assert verdict(gallery(alice=0), 0).threshold == pytest.approx(THRESHOLD(1e-3))
    assert verdict(gallery(alice=0), 0, Question(None, 1e-5)).threshold == pytest.approx(THRESHOLD(1e-5))
    assert verdict(gallery(a=0, b=1, c=2, d=3), 0).threshold == pytest.approx(THRESHOLD(1e-3 / 4))
    assert verdict(gallery(alice=0), 0, Question(None, 1e-30)).reason == "no_match"


def test_a_door_divides_its_rate_only_among_the_people_whom_it_could_admit():
    store, cabinet = gallery(a=0, b=1, c=2, d=3), Question(among=frozenset({"a", "b", "erased"}))
    listed, outsider = verdict(store, 0, cabinet), verdict(store, 2, cabinet)
    assert (listed.person, listed.threshold) == ("a", pytest.approx(THRESHOLD(1e-3 / 2)))
    assert (outsider.person, outsider.threshold) == ("c", pytest.approx(THRESHOLD(1e-3 / 4)))


def test_someone_outside_a_doors_list_never_passes_as_their_twin_on_it():
    store = MATCHER.gallery(
        {"listed": MATCHER.template([enrolment(0)]), "twin": MATCHER.template([enrolment(0, 2)])}
    )
    assert verdict(store, 0, Question(None, 0.1, frozenset({"listed"}))).reason == "no_match"


@pytest.mark.parametrize("seed", range(1, 9))
@pytest.mark.parametrize("peaks", [2, 3])
def test_a_few_beats_of_a_member_that_go_on_as_a_strangers_open_nothing(seed, peaks):
    def cut(seed):
        beat = [one for one in sitting(seed).tracker_events if isinstance(one, Beat)][peaks - 1]
        return np.split(
            SyntheticPerson(seed).record(visit=1).samples, [int(250 * (beat.peak + 0.55 * beat.frame.rr))]
        )

    touch = track_recording(np.concatenate([cut(0)[0], cut(seed)[1]]), 250)
    assert len(touch.frames) > 10
    assert touch.decision(gallery(alice=0), Question("alice")).reason == "no_match"


def test_a_member_who_takes_over_from_a_stranger_is_judged_on_their_own_beats():
    frames = sitting(1).frames[:3] + sitting(0).frames[:8]
    door = gallery(alice=0)
    mixed, alone = (door.judge(some, Question("alice"), final=True) for some in (frames, frames[3:]))
    assert (mixed.person, mixed.score) == ("alice", pytest.approx(alone.score, abs=1))


def test_beats_beyond_the_stored_limit_open_nothing_whatever_their_signature_says():
    template = MATCHER.template([enrolment(0)])
    altered = template.copy()
    altered[:, SIGNATURE_SIZE : SIGNATURE_SIZE + VIEW_SIZE - 1] *= -1  # the reference beats
    honest, wrong = (
        verdict(MATCHER.gallery({"a": one}), 0, Question("a", 0.1)) for one in (template, altered)
    )
    assert (honest.person, wrong.person) == ("a", None)
    assert wrong.threshold < wrong.score < honest.score - 1


def test_a_sites_own_people_lower_the_ratio_of_a_probe_that_is_like_one_of_them_and_raise_others_a_little():
    def as_alice(seed, **others):
        return gallery(alice=0, **others).scores(sitting(seed).frames)["alice"]

    assert as_alice(1, bob=1) < as_alice(1) - 5
    assert as_alice(0, bob=1, cy=2) - as_alice(0) == pytest.approx(np.log(52 / 50), abs=0.01)
    assert 0.3 < as_alice(0, **{f"p{seed}": seed for seed in range(1, 70)}) - as_alice(0) <= 0.6


@pytest.mark.parametrize(("gain", "up", "down"), [(1e-4, 1, 1), (-1e4, 1, 1), (1, 2, 5), (-3, 8, 1)])
def test_gain_polarity_and_rate_change_no_score(data, gain, up, down):
    people = list(heartprint(data / "heartprint", "1").items())[:5]
    signals = {name: read(paths[0], HEARTPRINT_RATE_HZ).samples for name, paths in people}
    enrolments = {
        name: enrol_on([track_recording(signal, HEARTPRINT_RATE_HZ)], "") for name, signal in signals.items()
    }
    door = MATCHER.gallery({name: MATCHER.template([one]) for name, one in enrolments.items()})
    probe = read(people[0][1][1], HEARTPRINT_RATE_HZ).samples
    changed = track_recording(
        gain * resample_poly(probe, up, down, padtype="line"), HEARTPRINT_RATE_HZ * up / down
    )
    expected = door.scores(track_recording(probe, HEARTPRINT_RATE_HZ).frames)
    assert door.scores(changed.frames) == pytest.approx(expected, abs={1: 5e-3, 2: 2.5, 8: 0.5}[up])


@pytest.mark.parametrize("band_hz", [(2, 100), (0.1, 15), (7, 25)])
def test_a_sensor_that_makes_people_alike_lets_few_strangers_in_even_with_one_person_enrolled(data, band_hz):
    front_end = butter(2, band_hz, "band", fs=HEARTPRINT_RATE_HZ, output="sos")
    sittings = {}
    for name, paths in list(heartprint(data / "heartprint", "1").items())[:30]:
        signal = read(paths[0], HEARTPRINT_RATE_HZ).samples
        sittings[name] = track_recording(sosfilt(front_end, signal - signal[0]), HEARTPRINT_RATE_HZ)
    granted = []
    for name, enrolled in sittings.items():
        door = MATCHER.gallery({name: MATCHER.template([enrol_on([enrolled], "")])})
        strangers = [(one, Question(name)) for visitor, one in sittings.items() if visitor != name]
        granted += [decision.reason == "match" for decision in decisions(door, strangers)]
    assert np.mean(granted) <= 0.01


def test_best_ratios_foretells_the_verdicts():
    door, question = gallery(alice=0), Question("alice", 0.1)
    for seed in range(12):
        outcome = verdict(door, seed, question)
        assert (door.best_ratios(sitting(seed).frames)["alice"] >= outcome.threshold) == bool(outcome.person)


def test_a_site_calibrates_on_enough_people():
    people = {str(seed): [enrolment(seed)] for seed in range(MIN_PEOPLE + 5)}
    site = MATCHER.calibrated(people)
    assert site.people >= MIN_PEOPLE
    door = LearnedMatcher(calibration=site).gallery({"0": MATCHER.template(people["0"])})
    assert verdict(door, 0, Question("0")).threshold == pytest.approx(site.threshold(0.01))
    assert site.threshold(0.01) != pytest.approx(THRESHOLD(0.01))
    with pytest.raises(HeartlatchError, match="needs 20 people"):
        MATCHER.calibrated(dict(list(people.items())[: MIN_PEOPLE - 1]))


def test_a_saved_model_loads_as_it_was(tmp_path):
    MATCHER.model.save(tmp_path / "model.npz")
    loaded = LearnedMatcher(Model.load(tmp_path / "model.npz"))
    assert loaded.model.calibration == MATCHER.model.calibration
    assert np.array_equal(loaded.template([enrolment(0)]), MATCHER.template([enrolment(0)]))


@pytest.mark.parametrize("content", [None, b"", b"not a model", b"PK\x03\x04 cut short"])
def test_a_file_that_is_no_model_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "model.npz").write_bytes(content)
    with pytest.raises(HeartlatchError, match="not a heartlatch model"):
        Model.load(tmp_path / "model.npz")
