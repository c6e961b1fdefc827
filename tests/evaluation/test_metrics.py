import numpy as np
import pytest

from heartlatch.errors import HeartlatchError
from heartlatch.evaluation.metrics import ErrorCurve, Estimate, estimate, median, share
from heartlatch.evaluation.scoring import assess_scores


def tradeoff(genuine, impostor):
    return ErrorCurve([*genuine, *impostor], [True] * len(genuine) + [False] * len(impostor))


def test_rates_at_every_threshold():
    fmr, fnmr = tradeoff([2, 4], [1, 3]).rates()
    assert fmr.tolist() == [1, 0.5, 0.5, 0, 0]
    assert fnmr.tolist() == [0, 0, 0.5, 0.5, 1]


@pytest.mark.parametrize(
    ("genuine", "impostor", "eer"),
    [
        ([3, 4], [1, 2], 0),
        ([1, 2], [3, 4], 1),
        ([1, 1], [1, 1], 0.5),
        ([3, 6, 7, 8], [1, 2, 4, 5], 0.25),
        ([2, 4, 5], [1, 3], 1 / 3),
        ([-np.inf, 7, 8, 9], [1, 2, 3, 4], 0.25),
    ],
)
def test_equal_error_rate(genuine, impostor, eer):
    assert tradeoff(genuine, impostor).eer() == pytest.approx(eer)


@pytest.mark.parametrize(("fmr", "fnmr"), [(0.001, 0.75), (0.01, 0.5), (0.019, 0.5), (0.02, 0.25), (1, 0.25)])
def test_fnmr_is_read_where_the_fmr_is_within_the_limit(fmr, fnmr):
    assert tradeoff([-np.inf, 98.5, 99.5, 200], range(1, 101)).fnmr_at(fmr) == fnmr


def test_a_weight_of_two_is_a_trial_made_twice():
    weighed = tradeoff([2, 4, 5], [1, 3]).eer(np.array([2.0, 1, 1, 1, 1]))
    assert weighed == tradeoff([2, 2, 4, 5], [1, 3]).eer() == 0.5


def test_the_interval_is_binomial_in_people_and_repeating_their_trials_does_not_narrow_it():
    people, hits = [str(n) for n in range(100)], [n < 50 for n in range(100)]
    once, repeated = share(hits, people), share(hits * 20, people * 20)
    assert once.interval == pytest.approx((0.40, 0.60), abs=0.015)
    assert repeated == Estimate(0.5, once.interval, 1000, 2000)


def test_a_comparison_is_drawn_only_with_both_of_its_people():
    seen = set()
    estimate(lambda weights: seen.add(tuple(weights)) or 0.0, ["a", "a", "b"], ["a", "b", "b"])
    assert seen == {(1, 1, 1), (2, 0, 0), (0, 0, 2)}


def test_no_events_give_no_interval_and_no_trials_no_figure():
    assert share([False] * 3, list("abc")) == Estimate(0, None, 0, 3, too_few=True)
    assert share([], []) is None
    assert median([1, 2, 15], list("abc")) == Estimate(2, (1, 15), too_few=True)


def test_a_sample_is_too_small_for_a_rate_that_would_hardly_cause_an_error_in_it():
    none = share([False] * 1000, [str(n % 50) for n in range(1000)])
    assert [none.resolving(rate, none.of).too_few for rate in (1e-2, 1e-3)] == [False, True]


def test_failures_count_against_members_and_never_as_strangers_kept_out():
    probes = [
        ("a", {"a": 9, "b": 1}),
        ("b", {"a": 2, "b": 8}),
        ("b", None),
        ("unenrolled", {"a": 3, "b": 4}),
    ]
    findings = assess_scores(probes, [("a", True), ("b", True), ("unenrolled", False)])
    values = {key: figure.value for key, figure in findings.figures.items()}
    assert values["eer"] == values["fnmr_at_fmr_1_in_100"] == values["rank_1"] == 0.5
    assert (values["failure_to_enrol"], values["failure_to_acquire"]) == (1 / 3, 1 / 4)
    assert (findings.scores.fmr[0], findings.scores.fnmr[0]) == (1, 0.5)
    assert (sum(findings.scores.genuine), sum(findings.scores.impostor)) == (0.5, 1)


def test_a_tie_is_not_rank_one():
    assert assess_scores([("a", {"a": 1, "b": 1})], [("a", True), ("b", True)]).figures["rank_1"].value == 0


def test_nothing_to_compare_is_an_error():
    with pytest.raises(HeartlatchError, match="second recording"):
        assess_scores([("a", None)], [("a", True), ("b", True)])
