from functools import cache

import pytest

from heartlatch.access.keepers import Touch, keepers, passing
from heartlatch.access.playback import enrol_on, track_recording
from heartlatch.models.learned import LearnedMatcher
from heartlatch.simulator.synthetic import SyntheticPerson

MATCHER = LearnedMatcher()
RATE = 0.01


@cache
def visit(seed, number):
    recording = SyntheticPerson(seed).record(visit=number)
    return track_recording(recording.samples, recording.rate)


def gallery(**seeds):
    enrolments = {name: enrol_on([visit(seed, 0)], "file") for name, seed in seeds.items()}
    return MATCHER.gallery({name: MATCHER.template([one]) for name, one in enrolments.items()})


def keepers_of(gallery, frames, rate, owner):
    return keepers(gallery, [Touch(frames, owner)], rate)[0]


def test_a_touch_that_no_door_matched_is_kept_for_the_person_it_could_pass_for():
    assert keepers_of(gallery(alice=0, bob=1), visit(1, 1).frames, RATE, None) == ["bob"]


def test_a_strangers_touch_is_kept_for_nobody():
    assert keepers_of(gallery(alice=0), visit(2, 1).frames, RATE, None) == []


def test_a_matched_touch_is_kept_for_its_owner_first_and_for_the_same_heart_under_another_name():
    people = gallery(alice=0, alias=0, bob=1)
    assert keepers_of(people, visit(0, 1).frames, RATE, "alias") == ["alias", "alice"]


@pytest.mark.parametrize(("owner", "expected"), [(None, []), ("alice", ["alice"])])
@pytest.mark.parametrize("count", [0, 2])
def test_too_few_frames_are_kept_only_for_a_known_owner(count, owner, expected):
    assert keepers_of(gallery(alice=0, alias=0), visit(0, 1).frames[:count], RATE, owner) == expected


def test_an_empty_gallery_has_no_keepers():
    assert keepers_of(gallery(), visit(0, 1).frames, RATE, None) == []


def test_only_the_people_who_are_asked_about_can_pass():
    people = gallery(alice=0, alias=0, bob=1)
    assert passing(people, [visit(0, 1).frames], ["alias", "bob", "nobody"], RATE) == [["alias"]]


def test_the_rest_of_a_touch_stays_with_its_person_unless_the_sensor_has_changed_hands():
    touches = [Touch(visit(seed, 1).frames, earlier="alias") for seed in (0, 1, 2)]
    assert keepers(gallery(alice=0, alias=0, bob=1), touches, RATE) == [["alias", "alice"], ["bob"], []]
