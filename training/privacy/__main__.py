"""Rebuild what `heartlatch deid` has learned: `python -m training.privacy PTBXL`."""

import argparse
from dataclasses import astuple
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import Ridge

from heartlatch.privacy import DEFAULT_STRENGTH, thesis
from heartlatch.privacy.beats import Beats, Waves
from heartlatch.privacy.findings import Reader
from heartlatch.privacy.leads import LEADS
from heartlatch.privacy.methods import MODEL, Model
from heartlatch.privacy.prototypes import Atlas, coarse
from heartlatch.studies.deid.classifiers import Task, select
from heartlatch.studies.deid.ptbxl import RATE_HZ, Records
from training.privacy.network import Lessons, train

SEED = 2022
SHRINKAGE = 3.0  # in people: a finding that few were given moves the beat little
FEWEST_PEOPLE = 20  # behind any shape


def fit_members(records: Records, beats: list[Beats]) -> dict[int, Reader]:
    """For each fold, a reader that never saw it."""
    usual, rng = np.array([one.usual for one in beats]), np.random.default_rng(SEED)
    secrets = np.column_stack([records.old, records.female]).astype(float)
    secrets -= Ridge().fit(records.diagnoses, secrets).predict(records.diagnoses)
    rhythms, spans = np.array([one.rhythm for one in beats]), np.median(np.ptp(usual, axis=2), axis=0)
    lessons = Lessons(usual, rhythms, records.findings, secrets / secrets.std(axis=0), spans)
    return {
        fold: Reader(
            *(a[None] for a in train(lessons, np.flatnonzero(records.fold != fold), rng).arrays()), spans
        )
        for fold in np.unique(records.fold).tolist()
    }


def ensemble(members: list[Reader]) -> Reader:
    """All of them as one."""
    *weights, spans = zip(*map(astuple, members), strict=True)
    return Reader(*map(np.concatenate, weights), spans[0])


def effects(readers: list[Reader], beats: list[Beats], leads: list[int]) -> Waves:
    """The regression of people's beats on the findings read from them, by a reader that never saw them."""
    chances = [
        coarse(reader.odds(one.usual[leads], leads, one.rhythm, calibrated=True), DEFAULT_STRENGTH)
        for reader, one in zip(readers, beats, strict=True)
    ]
    common = np.count_nonzero(chances, axis=0) >= FEWEST_PEOPLE
    fit = Ridge(SHRINKAGE).fit(chances * common, [one.usual[leads].ravel() for one in beats])
    return np.vstack([fit.coef_.T, fit.intercept_]).reshape(len(common) + 1, len(leads), -1)


def ectopic_beat(beats: list[Beats]) -> Waves:
    """The mean of some people's ectopic beats that are alike, and unlike a usual one. All would cancel out."""
    odd = np.array([one.odd for one in beats if one.ectopic.any()])
    if len(odd) < FEWEST_PEOPLE:
        raise SystemExit(f"Only {len(odd)} people have an ectopic beat: give more records.")
    usual, likeness = np.mean([one.usual for one in beats], axis=0), np.corrcoef(odd.reshape(len(odd), -1))
    families = np.argsort(-likeness)[:, :FEWEST_PEOPLE]
    means = odd[families].mean(axis=1)
    ordinary = [np.corrcoef(mean.ravel(), usual.ravel())[0, 1] for mean in means]
    best = (np.take_along_axis(likeness, families, 1).mean(axis=1) - ordinary).argmax()
    # A mean is lower than its parts, and a low beat would be missed.
    return means[best] * (np.ptp(odd, axis=2).mean(axis=0) / np.ptp(means[best], axis=1))[:, None]


def fit_centroids(records: Records) -> thesis.Centroids:
    """The thesis's features of lead I, by diagnosis."""
    rows = np.array([thesis.features(signals[0], RATE_HZ) for signals in records.signals])
    classes, everyone = records.diagnoses.argmax(axis=1), np.ones(len(rows), bool)
    *_, chosen = select(Task(classes, everyone, ~everyone), "GNB", rows)
    return thesis.Centroids.fit(rows, classes, np.isin(range(len(thesis.FEATURES)), chosen))


def main() -> None:
    """Train on the training patients, and replace the shipped model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ptbxl", type=Path, help="PTB-XL's folder")
    records = Records.load(parser.parse_args().ptbxl, lambda files, *_: files)
    records = records[records.training]
    torch.manual_seed(SEED)
    torch.set_num_threads(1)
    beats = [Beats.of(signals, RATE_HZ) for signals in records.signals]
    members = fit_members(records, beats)
    readers, leads = [members[fold] for fold in records.fold], list(range(len(LEADS)))
    alone = np.concatenate([effects(readers, beats, [lead]) for lead in leads], axis=1)
    atlas = Atlas(alone, effects(readers, beats, leads), ectopic_beat(beats))
    centroids = fit_centroids(records[records.diagnoses.sum(axis=1) == 1])
    Model(ensemble(list(members.values())), atlas, centroids).save()
    print(f"Wrote {MODEL}, from {len(beats)} people.")


if __name__ == "__main__":
    main()
