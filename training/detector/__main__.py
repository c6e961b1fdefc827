"""Rebuild the R-peak detector's weights: `python -m training.detector [--folds DIR]`."""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from heartlatch.ecg import candidates
from heartlatch.ecg.candidates import CERTAIN, DISMISSED, NOTHING, WEIGHTS, Network, Networks, Tracks
from heartlatch.ecg.filters import QrsFilter
from training.detector import corpus
from training.detector.hearts import made_up
from training.detector.scenes import Scene, Stage

SEED = 220
SCENES = {
    "mitdb": 12000,
    "ptbxl": 12000,
    "heartprint": 2500,
    "ecg-id": 700,
    "european": 1200,
    "made up": 4000,
    "nobody": 4500,
}
GLANCE_WIDTHS = (96, 48)
REVIEW_WIDTHS = (128, 48)
TAPES = 4
GLANCE_TAPES = 3
EPOCHS = 8
BATCH = 1024
NEAR_TICKS = 10  # a candidate this close to a marked beat may stand for it
FLANK_TICKS, FLANK_SHARE = 13, 0.6  # and so may one this close, where the clean QRS is still this strong
PAUSE_TICKS = candidates.MEMORY + candidates.REVIEW_WAIT  # between scenes, so that none sees another
NO_FOLD = -1


class Tape(NamedTuple):
    """Scenes end to end as the detector sees them, with each candidate's tick, truth and fold."""

    tracks: Tracks
    ticks: np.ndarray
    truth: np.ndarray
    folds: np.ndarray


def filtered(samples: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """The slope and the envelope, after a pause."""
    qrs_filter = QrsFilter(rate)
    (slope,), (envelope,) = qrs_filter.filter(
        qrs_filter.gather(np.append(samples, np.full(2 * qrs_filter.hop, np.nan)))[None]
    )
    return np.pad(slope, (PAUSE_TICKS, 20)), np.pad(envelope, (PAUSE_TICKS, 20))


def label(scene: Scene) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Slope, crest, candidates, and which are true: a beat's highest, and both flanks of a wide QRS."""
    slope, envelope = filtered(scene.samples, scene.rate)
    crest = candidates.crests(np.pad(envelope, (candidates.SPAN - 1, 0)))
    ticks = candidates.find(crest, PAUSE_TICKS, len(crest) - 20)
    ticks = ticks[crest[ticks] > np.finfo(np.float32).tiny]  # the tape is kept in single precision
    truth = np.zeros(len(ticks), bool)
    if len(ticks) and len(scene.beats):
        qrs_filter, clean = QrsFilter(scene.rate), filtered(scene.clean, scene.rate)[1]
        beats = (
            np.round((scene.beats[:, None] - qrs_filter.sample_at(0)) / qrs_filter.step).astype(int)
            + PAUSE_TICKS
        )
        distance = np.abs(ticks - beats)
        heights = np.where(distance <= NEAR_TICKS, crest[ticks], 0)
        truth[heights.argmax(axis=1)[heights.any(axis=1)]] = True
        tops = clean[beats + np.arange(-NEAR_TICKS, NEAR_TICKS + 1)].max(axis=1, keepdims=True)
        truth |= ((distance <= FLANK_TICKS) & (clean[ticks] > FLANK_SHARE * tops)).any(axis=0)
    return slope.astype(np.float32), crest.astype(np.float32), ticks, truth


def record(sources: dict[str, list[corpus.Marked]], stage: Stage) -> Tape:
    """Draw every source's share of scenes."""
    parts, length = [], 0
    for source, count in SCENES.items():
        for _ in range(count):
            if source == "nobody":
                scene, fold = stage.nobody(), stage.random.integers(corpus.FOLDS)
            else:
                recording = sources[source][stage.random.integers(len(sources[source]))]
                scene, fold = stage.heart(recording), recording.fold
            slope, crest, ticks, truth = label(scene)
            parts.append((slope, crest, ticks + length, truth, np.full(len(ticks), fold)))
            length += len(slope)
    slope, crest, ticks, truth, folds = (np.concatenate(column) for column in zip(*parts, strict=True))
    slope, crest = np.pad(slope, (0, PAUSE_TICKS)), np.pad(crest, (0, PAUSE_TICKS))
    return Tape(Tracks(slope, crest, np.full(len(slope), NOTHING, np.float32)), ticks, truth, folds)


def fit(features: np.ndarray, truth: np.ndarray, widths: tuple[int, int], epochs: int) -> Network:
    """Train on standardised features, then fold the standardising into the first layer."""
    torch.manual_seed(SEED)
    mean, spread = features[::16].mean(axis=0), features[::16].std(axis=0) + 0.01
    features -= mean  # in place: there are gigabytes of them
    features /= spread
    inputs, targets = torch.from_numpy(features), torch.from_numpy(truth).float()
    sizes = (features.shape[1], *widths, 1)
    linear = [torch.nn.Linear(*sizes[n : n + 2]) for n in range(3)]
    model = torch.nn.Sequential(linear[0], torch.nn.ReLU(), linear[1], torch.nn.ReLU(), linear[2])
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    steps = len(inputs) // BATCH
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=epochs * steps, pct_start=0.1)
    for _ in range(epochs):
        for batch in torch.randperm(len(inputs))[: steps * BATCH].view(steps, BATCH):
            odds = model(inputs.index_select(0, batch))[:, 0]
            optimiser.zero_grad()
            torch.nn.functional.binary_cross_entropy_with_logits(odds, targets[batch]).backward()
            optimiser.step()
            schedule.step()
    (first, bias), middle, (last, offset) = (
        (layer.weight.detach().numpy().T.copy(), layer.bias.detach().numpy()) for layer in linear
    )
    return Network(((first / spread[:, None], bias - mean / spread @ first), middle, (last[:, 0], offset)))


def in_pieces(ticks: np.ndarray) -> list[np.ndarray]:
    """Few enough candidates at a time that their features fit in memory."""
    return np.array_split(ticks, len(ticks) // 50_000 + 1)


def train(tapes: list[Tape], held_out: int) -> Networks:
    """Fit the glance on the first tapes, then the review on the doubts that it leaves on every tape."""
    features, truth = [], []
    for tape in tapes[:GLANCE_TAPES]:
        kept = tape.folds != held_out
        features += [candidates.glance(tape.tracks, ticks) for ticks in in_pieces(tape.ticks[kept])]
        truth.append(tape.truth[kept])
    glance = fit(np.concatenate(features), np.concatenate(truth), GLANCE_WIDTHS, EPOCHS)

    features, truth = [], []
    for tape in tapes:
        for ticks in in_pieces(tape.ticks):
            tape.tracks.odds[ticks] = glance.odds(candidates.glance(tape.tracks, ticks))
        odds = tape.tracks.odds[tape.ticks]
        kept = (tape.folds != held_out) & (odds > DISMISSED) & (odds < CERTAIN)
        features += [candidates.review(tape.tracks, ticks) for ticks in in_pieces(tape.ticks[kept])]
        truth.append(tape.truth[kept])
    return Networks(glance, fit(np.concatenate(features), np.concatenate(truth), REVIEW_WIDTHS, EPOCHS))


def gather(data: Path) -> dict[str, list[corpus.Marked]]:
    """Every labelled recording, by source."""
    random = np.random.default_rng(SEED)
    return {
        "made up": [made_up(random) for _ in range(2 * SCENES["made up"])],
        "mitdb": list(corpus.mitdb(data)),
        "ptbxl": list(corpus.ptbxl(data)),
        "heartprint": list(corpus.hands(data, "heartprint")),
        "ecg-id": list(corpus.hands(data, "ecg-id")),
        "european": list(corpus.european(data)),
    }


def save(networks: Networks, path: Path) -> None:
    """Write the weights as the plain arrays that `candidates.load_networks` reads."""
    arrays = {}
    for name, network in networks._asdict().items():
        for depth, (matrix, bias) in enumerate(network.layers):
            arrays |= {f"{name}_matrix{depth}": matrix, f"{name}_bias{depth}": bias}
    np.savez_compressed(path, allow_pickle=False, **arrays)


def main() -> None:
    """Write the weights that ship and, on request, those that cross-validation needs."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--folds", type=Path, help="also write weights that each leave out one fold here")
    options = parser.parse_args()
    torch.set_num_threads(1)
    sources, stage = gather(options.data), Stage(corpus.noises(options.data, held_out=False), SEED)
    tapes = [record(sources, stage) for _ in range(TAPES)]
    save(train(tapes, NO_FOLD), WEIGHTS)
    if options.folds:
        options.folds.mkdir(parents=True, exist_ok=True)
        for fold in range(corpus.FOLDS):
            save(train(tapes, fold), options.folds / f"{fold}.npz")


if __name__ == "__main__":
    main()
