"""The figures of the model card: python -m benchmarks.recognition DATA --models build/models.

`heartlatch evaluate` gives the error rates. This shows where they come from, and where they could fail.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import astuple, dataclass, replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from unittest.mock import patch

import numpy as np

from heartlatch.access.playback import TrackedRecording, decisions, enrol_on, track_recording
from heartlatch.ecg.tracker import Beat
from heartlatch.evaluation import protocols
from heartlatch.evaluation.cohort import Cohort, TrackedPerson, attempts_of, enrol_people, scores_of
from heartlatch.evaluation.datasets import HEARTPRINT_DOUBLES
from heartlatch.evaluation.doors import assess_doors, badge_runs
from heartlatch.evaluation.folds import Folds, matchers_for
from heartlatch.evaluation.protocols import Excerpt, Participant
from heartlatch.evaluation.scoring import assess_scores
from heartlatch.evaluation.targets import MEASURES
from heartlatch.models import gate
from heartlatch.models.learned import LearnedMatcher, advice, gallery, tree
from heartlatch.models.learned.calibration import DECADES, Evidence
from heartlatch.models.learned.cohort import SiteCohort
from heartlatch.models.learned.handover import Handover
from heartlatch.models.learned.same_person import learnable
from heartlatch.models.matcher import Question
from heartlatch.workers import Workers
from training.matcher import calibration, corpus

WORKERS = Workers()
DOUBLES = {second for _, second in HEARTPRINT_DOUBLES}  # left out, since each may be the first of its pair
BANDS_HZ = ((2, 100), (0.1, 15), (7, 25))

type Galleries = list[tuple[LearnedMatcher, list[TrackedPerson]]]


@dataclass(frozen=True, eq=False)
class Study:
    """The data, and the fold models with the people whom they never saw."""

    data: Path
    folds: Folds

    def listed(self, key: str) -> list[tuple[LearnedMatcher, list[Participant]]]:
        """The people of each gallery of a protocol, with their matcher."""
        found = matchers_for(_protocols(self.data)[key], self.folds)
        return [(matcher, [one for one in people if one.name not in DOUBLES]) for matcher, people in found]

    @cache  # noqa: B019
    def galleries(self, key: str, band_hz: tuple[float, float] | None) -> Galleries:
        """The same people tracked and enrolled, perhaps behind a filter. Then only their first visit enrols."""

        def filtered(excerpts: Sequence[Excerpt]) -> list[Excerpt]:
            return [corpus.Filtered(*astuple(one), band_hz) if band_hz else one for one in excerpts]

        def behind(person: Participant) -> Participant:
            return replace(person, visits=list(map(filtered, person.visits)), probes=filtered(person.probes))

        return [
            (matcher, enrol_people(list(map(behind, people)), WORKERS))
            for matcher, people in self.listed(key)
            if not (band_hz and people[0].turn)
        ]

    def cohorts(self, key: str, band_hz: tuple[float, float] | None = None) -> list[Cohort]:
        """The same people with their templates."""
        return [Cohort.of(*one) for one in self.galleries(key, band_hz)]


@cache
def _protocols(data: Path) -> dict[str, protocols.Protocol]:
    return {protocol.key: protocol for protocol in protocols.protocols_in(data)}


def tally(hits: Sequence[bool]) -> str:
    """A share, with its count."""
    return f"{np.mean(hits) if len(hits) else np.nan:7.2%} ({sum(hits):,} of {len(hits):,})"


def badge_door(cohorts: Sequence[Cohort]) -> str:
    """How members and strangers fare at a default badge door."""
    attempts = attempts_of([run for cohort in cohorts for run in badge_runs(cohort)], "", WORKERS)
    strangers = [bool(one.granted_as) for one in attempts if one.compared and not one.member]
    return f"admitted {tally([one.admitted for one in attempts if one.member])}  strangers {tally(strangers)}"


def headline(study: Study) -> Iterator[str]:
    """The targets of `evaluate` on Heartprint, without the doubtful pairs. With `--folds`, for some people only."""
    for key in (protocols.ONE_VISIT, protocols.TWO_VISITS):
        cohorts = study.cohorts(key)
        figures = (
            assess_scores(scores_of(cohorts, WORKERS), []).figures | assess_doors(cohorts, (), WORKERS)[0]
        )
        for name, found in figures.items():
            if found:
                measure = MEASURES[name]
                yield f"{key:22} {name:22} {measure.write(found.value):8} {measure.write_count(found)}"


def ablation(study: Study) -> Iterator[str]:
    """What is lost without each part, with the same weights and thresholds."""
    terms = Evidence.terms
    variants: dict[str, Callable[[], AbstractContextManager[object]]] = {
        "as shipped": nullcontext,
        "no branches in the tree": partial(patch.object, tree, "DEPTH", 0),
        "no UCL gate": partial(patch.object, gallery, "OTHER_DAY", np.inf),
        "no error in the ratio": partial(
            patch.object,
            Evidence,
            "terms",
            lambda one: terms(Evidence(one.scores, beats=one.beats, days=one.days)),
        ),
        "no site cohort": _without_site_cohort,
    }
    for key in (protocols.TWO_VISITS, protocols.PTB_XL):
        for title, variant in variants.items():
            with variant():
                cohorts = study.cohorts(key)
                figures = assess_scores(scores_of(cohorts, WORKERS), []).figures
                fnmr = ", ".join(f"{figures[f'fnmr_at_fmr_1_in_{n}'].value:.1%}" for n in (100, 1000))
                yield f"{key:22} {title:24} FNMR at 1 % and 0.1 %: {fnmr}  {badge_door(cohorts)}"


def _without_site_cohort() -> AbstractContextManager[object]:
    """Judge each comparison as a site with one person would."""
    return patch.object(SiteCohort, "crowding", lambda *_: 0.0)


def sensors(study: Study) -> Iterator[str]:
    """A badge door on other sensors than Heartprint's, with one person enrolled and with everyone."""
    cases = [
        (protocols.ECG_ID, None),
        (protocols.PAPER, None),
        (protocols.EXERCISE, None),
        (protocols.PTB_XL, None),
    ]
    for key, band_hz in [*((protocols.ONE_VISIT, band) for band in (None, *BANDS_HZ)), *cases]:
        cohorts = study.cohorts(key, band_hz)
        with _without_site_cohort():
            yield f"{key:22} {band_hz or ''!s:10} one  {badge_door(cohorts)}"
        yield f"{key:22} {band_hz or ''!s:10} all  {badge_door(cohorts)}"


def tail(study: Study) -> Iterator[str]:
    """The share of strangers' attempts that pass each stated rate, on the untouched part of PTB-XL and CinC."""
    listed = [one for one in corpus.listing(study.data) if one.part is corpus.Part.UNTOUCHED]
    people = WORKERS.map(
        "", corpus.hear, [one for one in listed if one.source is not corpus.Source.HEARTPRINT]
    )
    model = LearnedMatcher().model
    for title, found in calibration.trials(model, corpus.without_copies(people)).items():
        ratios = np.concatenate(
            [trials.strangers(model.calibration) for trials in found if trials.visits == "1"]
        )
        passed = [np.sum(ratios >= threshold) for threshold in model.calibration.thresholds]
        rates = (
            f"{10**-decades:.0e}: {n / len(ratios):.1e} ({n:,})"
            for decades, n in zip(DECADES, passed, strict=True)
        )
        yield f"{title:16} {len(ratios):10,} attempts  " + "  ".join(list(rates)[2:])


def handover(study: Study) -> Iterator[str]:
    """How often a badge door grants some beats of a member that go on as a stranger's."""
    for peaks, matched in ((3, False), (3, True), (2, True)):
        trials = []
        for (matcher, people), cohort in zip(
            study.listed(protocols.ONE_VISIT), study.cohorts(protocols.ONE_VISIT), strict=True
        ):
            probing = [one for one in people if one.probes and cohort.templates[one.name] is not None]
            pairs = zip(probing, np.roll(probing, 1), strict=True)
            touches = [
                (_spliced(one.probes[0], other.probes[0], peaks, matched=matched), one.name)
                for one, other in pairs
            ]
            door = matcher.gallery({one.name: cohort.templates[one.name] for one in probing})
            trials.append((door, [(touch, Question(name)) for touch, name in touches if touch]))
        title = f"{peaks} peaks, then a stranger of {'the same' if matched else 'their own'} height"
        yield f"{title}: {_granted(trials)}"
        with patch.object(Handover, "weights", lambda _, half_beats: gate.weights(half_beats)):
            yield f"{'without the check':>{len(title)}}: {_granted(trials)}"


def _granted(trials: Sequence[tuple[gallery.LearnedGallery, list[tuple[TrackedRecording, Question]]]]) -> str:
    return tally([bool(one.verdict.person) for door, own in trials for one in decisions(door, own)])


def _spliced(member: Excerpt, stranger: Excerpt, peaks: int, *, matched: bool) -> TrackedRecording | None:
    """Join two recordings without a step, between a T wave and the next P wave."""
    cuts, heights, recordings = [], [], [member.read(), stranger.read()]
    for recording in recordings:
        beats = [
            one
            for one in track_recording(recording.samples, recording.rate).tracker_events
            if isinstance(one, Beat)
        ]
        if len(beats) < 2 * peaks:
            return None
        cuts.append(int((beats[peaks - 1].peak + 0.55 * beats[peaks - 1].frame.rr) * recording.rate))
        heights.append(np.median([beat.frame.slots[0] for beat in beats]))
    first, second = recordings[0].samples[: cuts[0]], recordings[1].samples[cuts[1] :]
    second = (second - second[0]) * (heights[0] / heights[1] if matched else 1) + first[-1]
    return track_recording(np.concatenate([first, second]), recordings[0].rate)


def door_list(study: Study) -> Iterator[str]:
    """A door without badges for five people, in a store of five and in a store of everyone."""
    found: dict[str, list[bool]] = {}
    for outcomes in WORKERS.map("", _at_doors_for_five, study.cohorts(protocols.ONE_VISIT)):
        for key, hit in outcomes:
            found.setdefault(key, []).append(hit)
    yield from (f"{title:40} {tally(hits)}" for title, hits in sorted(found.items()))


def _at_doors_for_five(cohort: Cohort) -> list[tuple[str, bool]]:
    """Everyone tries their first probe at a door for each five people."""
    templates = {name: one for name, one in cohort.templates.items() if one is not None}
    names, store, outcomes = list(templates), cohort.matcher.gallery(templates), []
    touches = {name: cohort.probes[name][0] for name in names if cohort.probes[name]}

    def named(door: gallery.LearnedGallery, among: frozenset[str] | None = None) -> list[str | None]:
        ended = decisions(door, [(touch, Question(among=among)) for touch in touches.values()])
        return [decision.verdict.person for decision in ended]

    among_all = named(store)
    for five in (frozenset(names[start : start + 5]) for start in range(0, len(names) - 4, 5)):
        alone = named(cohort.matcher.gallery({name: templates[name] for name in five}))
        for title, people in (
            ("five stored", alone),
            ("all stored", named(store, five)),
            ("all searched", among_all),
        ):
            outcomes += [
                (f"{title}, members admitted", person == name)
                if name in five
                else (f"{title}, others taken for a member", person in five)
                for name, person in zip(touches, people, strict=True)
            ]
    return outcomes


def learning(study: Study) -> Iterator[str]:
    """Admission after one day's enrolment, and after the door has had the chance to learn from visit 2."""
    # Visit 2 is weeks from visit 1 and a year from visit 3. Taken backwards, it is a recent day after an old enrolment.
    for title, turn, enrolled in (("visit 1 to 3", 0, 0), ("visit 3 to 1", 2, 1)):
        for kind, hits in _after_learning(study, turn, enrolled).items():
            yield f"{title}: {kind:64} {tally(hits)}"


def _after_learning(study: Study, turn: int, enrolled: int) -> dict[str, list[bool]]:
    """Of the two visits of a turn, the one with the index `enrolled` enrols, and the other is offered."""
    found: dict[str, list[bool]] = {}
    visits = {(one.name, one.turn): one for _, people in study.listed(protocols.TWO_VISITS) for one in people}
    for matcher, everyone in study.galleries(protocols.TWO_VISITS, None)[turn::3]:
        people = [one for one in everyone if len(one.enrolments) == 2]
        first, learned = {one.name: [one.enrolments[enrolled]] for one in people}, {}
        for person in people:
            touches = map(person.track, visits[person.name, turn].visits[1 - enrolled])
            vouched = [one for one in touches if learnable(matcher, first[person.name], one.frames[:20])]
            learned[person.name] = [*first[person.name], *(enrol_on([one], "") for one in vouched[:1])]
            found.setdefault("people who were learned from", []).append(bool(vouched))
        for title, enrolments in {
            "one day enrolled": first,
            "one day enrolled, one offered for learning": learned,
            "two days enrolled": {one.name: one.enrolments for one in people},
        }.items():
            door = matcher.gallery({name: matcher.template(own) for name, own in enrolments.items()})
            for kind, rate in (("at 1 %", None), ("at 0.005 %", 5e-5)):
                trials = [(touch, Question(one.name, rate)) for one in people for touch in one.probes]
                granted = [bool(one.verdict.person) for one in decisions(door, trials)]
                found.setdefault(f"{title}, admitted {kind}", []).extend(granted)
    return found


def warnings(study: Study) -> Iterator[str]:
    """Whether the sittings that get advice at enrolment do serve worse."""
    found: dict[tuple[str, str], list[bool]] = {}
    for case in ((protocols.ONE_VISIT, None), (protocols.ONE_VISIT, BANDS_HZ[-1]), (protocols.PTB_XL, None)):
        for (matcher, people), cohort in zip(study.galleries(*case), study.cohorts(*case), strict=True):
            door = matcher.gallery({name: one for name, one in cohort.templates.items() if one is not None})
            for person in [one for one in people if one.enrolments]:
                given = advice.advice_on(person.enrolments[0], matcher.model) or ["No advice."]
                for kind, rate in (("at 1 %", None), ("at 0.005 %", 5e-5)):
                    ended = decisions(door, [(touch, Question(person.name, rate)) for touch in person.probes])
                    for text in given:
                        found.setdefault((text[:26], kind), []).extend(
                            bool(one.verdict.person) for one in ended
                        )
    yield from (f"{text:26} admitted {kind:10} {tally(hits)}" for (text, kind), hits in sorted(found.items()))


PARTS = {
    part.__name__: part
    for part in (headline, ablation, sensors, tail, handover, door_list, learning, warnings)
}


def main() -> None:
    """Run the parts that are asked for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", type=Path, required=True)
    parser.add_argument(
        "--folds", type=int, nargs="+", help="Only these of Heartprint's; 3 is the untouched one."
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    unseen = list(Folds.load(options.models).unseen.items())
    study = Study(options.data, Folds(dict(unseen[n] for n in options.folds or range(len(unseen)))))
    for name in options.only:
        for line in chain([f"\n{name}: {PARTS[name].__doc__}"], PARTS[name](study)):
            print(line, flush=True)


if __name__ == "__main__":
    main()
