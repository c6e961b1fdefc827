from dataclasses import replace

import numpy as np
import pytest

from heartlatch.access.playback import enrol_on, track_recording
from heartlatch.drivers.recordings import read
from heartlatch.ecg.frames import Frame
from heartlatch.evaluation.datasets import ecg_id
from heartlatch.models.enrolment import enrol, standardised
from heartlatch.models.learned import LearnedMatcher
from heartlatch.models.learned.same_person import learnable
from heartlatch.models.matcher import Question
from heartlatch.store.people import MAX_ADAPTED
from tests.models.test_learned import enrolment, sitting

MATCHER = LearnedMatcher()


def opens(enrolments, frames):
    gallery = MATCHER.gallery({"victim": MATCHER.template(enrolments)})
    return gallery.judge(frames, Question("victim"), final=True).reason == "match"


def walk(victim, impostor, accepts):
    """Offer forty signals that turn from the victim's into the impostor's. Returns how far the last one learned was."""
    enrolments, reached = [victim], 0
    for share in np.linspace(0, 1, 41)[1:]:
        pairs = zip(
            standardised(victim.frames), standardised(impostor), victim.frames, impostor, strict=False
        )
        blend = [
            Frame((1 - share) * a + share * b, (1 - share) * x.rr + share * y.rr) for a, b, x, y in pairs
        ]
        if accepts(MATCHER, enrolments, blend):
            learned = replace(enrol(blend, "door"), adapted=True)
            enrolments, reached = [victim, *[*enrolments[1:], learned][-MAX_ADAPTED:]], share
    return reached, opens(enrolments, impostor)


def test_an_impostor_cannot_walk_a_template_toward_themselves(data):
    def unanchored(matcher, enrolments, frames):
        return learnable(matcher, [replace(one, adapted=False) for one in enrolments], frames)

    recordings = [read(records[0]) for records in list(ecg_id(data / "ecg-id").values())[:12]]
    sittings = [track_recording(recording.samples, recording.rate) for recording in recordings]
    pairs = [
        (enrol_on([one], "file"), other.frames)
        for one, other in zip(sittings[::2], sittings[1::2], strict=True)
    ]
    pairs = [(victim, impostor) for victim, impostor in pairs if not opens([victim], impostor)]
    ours, naive = (np.array([walk(*pair, rule) for pair in pairs]) for rule in (learnable, unanchored))
    assert len(pairs) >= 5
    assert 0 < ours[:, 0].min() <= ours[:, 0].max() < 0.8
    assert not ours[:, 1].any()
    assert naive[:, 1].any()  # which shows that the attack works where learning has no anchor


@pytest.mark.parametrize("strangers_beats", [5, 8, 12])
def test_a_touch_that_changed_hands_is_not_learned_from(strangers_beats):
    own, others = sitting(0).frames[:8], sitting(1).frames[:strangers_beats]
    assert learnable(MATCHER, [enrolment(0)], own)
    assert not learnable(MATCHER, [enrolment(0)], others + own)
    assert not learnable(MATCHER, [enrolment(0)], own + others)
