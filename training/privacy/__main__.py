"""Rebuild what `heartlatch deid` has learned: `python -m training.privacy DATA`."""

import argparse
from contextlib import suppress
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from heartlatch.cli.output import tracked
from heartlatch.errors import RecordingError
from heartlatch.privacy import DEFAULT_STRENGTH, DIAGNOSTIC_STRENGTH, thesis
from heartlatch.privacy.beats import RecordingBeats, Waves
from heartlatch.privacy.findings import SUPERCLASSES, FindingClassifier
from heartlatch.privacy.leads import LEADS
from heartlatch.privacy.methods import MODEL, DeidModel
from heartlatch.privacy.one_lead import Codebook, chances_as_lead_i, counts_as_normal
from heartlatch.privacy.prototypes import BeatAtlas, Prototypes, round_chances
from heartlatch.studies.deid.classifiers import Classification, select
from heartlatch.studies.deid.ptbxl import LEAD_I, RATE_HZ, TWELVE_LEADS, PtbxlRecords
from training.privacy.network import LEAD_I_RECIPE, TWELVE_LEAD_RECIPE, Recipe, TrainingSet, train

SEED = 2022
SHRINKAGE = 3.0  # in people: a finding that few were given moves the beat little
ABNORMAL_GROUPS = 16  # more keep little more of the diagnosis, and make patients easier to link
FEWEST_PEOPLE = 20  # behind any shape


def fit_members(
    records: PtbxlRecords, beats: list[RecordingBeats], recipe: Recipe
) -> dict[int, FindingClassifier]:
    """For each fold, train a classifier on all of the other folds."""
    torch.manual_seed(SEED)
    usual, rng = np.array([one.usual for one in beats]), np.random.default_rng(SEED)
    attributes = np.column_stack([records.old, records.female]).astype(float)
    attributes -= Ridge().fit(records.diagnoses, attributes).predict(records.diagnoses)
    rhythms, spans = np.array([one.rhythm for one in beats]), np.median(np.ptp(usual, axis=2), axis=0)
    examples = TrainingSet(
        usual, rhythms, records.findings, attributes / attributes.std(axis=0), spans, recipe
    )
    return {
        fold: FindingClassifier(
            *(a[None] for a in train(examples, np.flatnonzero(records.fold != fold), rng).arrays()), spans
        )
        for fold in np.unique(records.fold).tolist()
    }


def ensemble(members: list[FindingClassifier]) -> FindingClassifier:
    """Combine the classifiers into one."""
    *weights, spans = zip(*map(astuple, members), strict=True)
    return FindingClassifier(*map(np.concatenate, weights), spans[0])


def effects(classifiers: list[FindingClassifier], beats: list[RecordingBeats], leads: list[int]) -> Waves:
    """Regress beats on the findings that a held-out classifier reads from them. Return (15, leads, 206) in mV."""
    chances = [
        round_chances(classifier.odds(one.usual[leads], leads, one.rhythm, calibrated=True), DEFAULT_STRENGTH)
        for classifier, one in zip(classifiers, beats, strict=True)
    ]
    common = np.count_nonzero(chances, axis=0) >= FEWEST_PEOPLE
    fit = Ridge(SHRINKAGE).fit(chances * common, [one.usual[leads].ravel() for one in beats])
    return np.vstack([fit.coef_.T, fit.intercept_]).reshape(len(common) + 1, len(leads), -1)


def ectopic_beat(beats: list[RecordingBeats]) -> Waves:
    """Average a group of similar ectopic beats into one, (12, 206) in mV. Averaging all would cancel them out."""
    ectopic = np.array([one.usual_ectopic for one in beats if one.ectopic.any()])
    if len(ectopic) < FEWEST_PEOPLE:
        raise SystemExit(f"Only {len(ectopic)} people have an ectopic beat: give more records.")
    usual, likeness = (
        np.mean([one.usual for one in beats], axis=0),
        np.corrcoef(ectopic.reshape(len(ectopic), -1)),
    )
    families = np.argsort(-likeness)[:, :FEWEST_PEOPLE]
    means = ectopic[families].mean(axis=1)
    ordinary = [np.corrcoef(mean.ravel(), usual.ravel())[0, 1] for mean in means]
    best = (np.take_along_axis(likeness, families, 1).mean(axis=1) - ordinary).argmax()
    # A mean is lower than its parts, and a low beat would be missed.
    return means[best] * (np.ptp(ectopic, axis=2).mean(axis=0) / np.ptp(means[best], axis=1))[:, None]


def fit_centroids(records: PtbxlRecords) -> thesis.Centroids:
    """Fit the centroids of the thesis's features of lead I, for each diagnosis."""
    rows = np.array([thesis.features(signals[0], RATE_HZ) for signals in records.signals])
    classes, everyone = records.diagnoses.argmax(axis=1), np.ones(len(rows), bool)
    *_, chosen = select(Classification(classes, everyone, ~everyone), "GNB", rows)
    return thesis.Centroids.fit(rows, classes, np.isin(range(len(thesis.FEATURES)), chosen))


def fit_lead_i(records: PtbxlRecords) -> tuple[FindingClassifier, Codebook]:
    """Train the classifier of lead I, and group the patients by what a member that never saw them reads."""
    found = {}
    for place, signals in enumerate(tracked(records.signals, "finding beats", len(records.signals))):
        with suppress(RecordingError):
            one = RecordingBeats.of(signals, RATE_HZ)
            found[place] = replace(one, usual=one.usual * one.sign, sign=1)
    records, beats = records[np.array([*found])], [*found.values()]
    members = fit_members(records, beats, LEAD_I_RECIPE)
    chances = np.array(
        [chances_as_lead_i(members[fold], one) for fold, one in zip(records.fold, beats, strict=True)]
    )
    normal = counts_as_normal(chances[:, 0], DIAGNOSTIC_STRENGTH, np.random.default_rng(SEED))
    centres = KMeans(ABNORMAL_GROUPS, n_init=10, random_state=SEED).fit(chances[~normal]).cluster_centers_
    groups, usual = (
        Codebook(centres, np.empty(0)).groups(chances, normal),
        np.array([one.usual[0] for one in beats]),
    )
    sizes = np.bincount(groups, minlength=1 + ABNORMAL_GROUPS)
    if sizes.min() < FEWEST_PEOPLE:
        raise SystemExit(f"A group has only {sizes.min()} people: give more records.")
    auc = roc_auc_score(records.diagnoses, chances[:, : len(SUPERCLASSES)])
    print(
        f"Lead I: {len(beats)} people, {sizes.min()} in the smallest group, macro-AUC {auc:.3f} out of fold."
    )
    means = np.array([usual[groups == group].mean(axis=0) for group in range(len(sizes))])
    return ensemble(list(members.values())), Codebook(centres, means)


def fit_twelve_leads(records: PtbxlRecords) -> tuple[FindingClassifier, BeatAtlas]:
    """Train the classifier of any leads, and fit the beats that go with its findings."""
    beats = [RecordingBeats.of(signals, RATE_HZ) for signals in records.signals]
    members = fit_members(records, beats, TWELVE_LEAD_RECIPE)
    classifiers, leads = [members[fold] for fold in records.fold], list(range(len(LEADS)))
    alone = np.concatenate([effects(classifiers, beats, [lead]) for lead in leads], axis=1)
    print(f"Twelve leads: {len(beats)} people.")
    return ensemble(list(members.values())), BeatAtlas(
        alone, effects(classifiers, beats, leads), ectopic_beat(beats)
    )


def main() -> None:
    """Train on the training patients, and replace the shipped model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"the folder that holds {TWELVE_LEADS} and {LEAD_I}")
    data = parser.parse_args().data
    torch.set_num_threads(1)
    twelve, single = (PtbxlRecords.load(data, name, tracked) for name in (TWELVE_LEADS, LEAD_I))
    twelve, single = twelve[twelve.training], single[single.training]
    prototypes = Prototypes(*fit_twelve_leads(twelve), *fit_lead_i(single))
    DeidModel(prototypes, fit_centroids(twelve[twelve.diagnoses.sum(axis=1) == 1])).save()
    print(f"Wrote {MODEL}.")


if __name__ == "__main__":
    main()
