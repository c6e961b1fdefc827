"""Fit an encoder to a crowd."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from heartlatch.models.learned.encoder import SIGNATURE_SIZE, Encoder, Floats, compare, features
from training.matcher.people import Crowd

MEMBERS, BLOCKS, WIDTH, INPUTS = 3, 2, 256, 128
STEPS, BATCH, LEARNING_RATE, WEIGHT_DECAY = 8_000, 256, 5e-3, 0.1
SHARPNESS = 26.0  # from cosines to log-odds, in training
# Nats of loss from which a pair counts less and less, since a few visits are filed under the wrong name.
DOUBT = 2.0
OTHER_SENSOR_EVERY = 4  # batches

SAMPLE_BATCHES = 40  # for the parts that are fitted in closed form
WHITENING_FLOOR = 0.02  # of the mean variance

BLUR_UNITS, BLUR_STEPS = 96, 6000
BLUR_MARGIN = 1.15  # one beat leaves its sensor in doubt, so a fitted estimate falls short for the worst ones
ONE_IN_100 = 2.0  # the score that 1 % of strangers are to reach on every sensor


class Member(nn.Module):
    """One perceptron of the ensemble, as `Encoder.member_outputs` runs it."""

    def __init__(self) -> None:
        super().__init__()
        self.entry, self.exit = nn.Linear(INPUTS, WIDTH), nn.Linear(WIDTH, SIGNATURE_SIZE)
        self.inner = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(BLOCKS))
        self.outer = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(BLOCKS))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Score the first half of a batch against the second half."""
        state = self.entry(inputs)
        for inner, outer in zip(self.inner, self.outer, strict=True):
            state = state + outer(inner(functional.rms_norm(state, [WIDTH])).relu())
        outputs = self.exit(functional.rms_norm(state, [WIDTH]))
        enrolled, probes = functional.normalize(outputs[:, :-1], dim=-1).chunk(2)
        rows, columns = outputs[:, -1:].chunk(2)
        return SHARPNESS * enrolled @ probes.T + rows + columns.T


def fit(crowd: Crowd, steps: int) -> Encoder:
    """Train the members, then fit what joins them. The encoder does not yet correct for sensors."""
    views = np.vstack([np.vstack(_batch(crowd, number)) for number in range(SAMPLE_BATCHES)])
    whitening = _whitening(features(views))
    members = _train(crowd, whitening, steps)
    encoder = Encoder(
        whitening,
        entry=np.array([_matrix(member.entry) for member in members]),
        inner=np.array([[_matrix(member.inner[n], WIDTH**0.5) for member in members] for n in range(BLOCKS)]),
        outer=np.array([[_matrix(member.outer[n]) for member in members] for n in range(BLOCKS)]),
        exit=np.array([_matrix(member.exit, WIDTH**0.5) for member in members]),
        fusion=np.zeros(0, np.float32),
        blur_hidden=np.zeros((INPUTS + 1, 1), np.float32),
        blur_exit=np.zeros((2, 1), np.float32),
    )
    embeddings, _ = encoder.member_outputs(views)
    _, axes = np.linalg.eigh(embeddings.T @ embeddings)  # the directions that they hardly use are dropped
    return Encoder.from_arrays(replace(encoder, fusion=axes[:, 1 - SIGNATURE_SIZE :]).arrays())


def with_blur(encoder: Encoder, usual: Sequence[Floats], others: Sequence[Floats]) -> Encoder:
    """Learn to tell from one beat by how much the strangers on its sensor score above `ONE_IN_100`.

    Each sensor has (people, counts, VIEW_SIZE) views of different real people, since made-up ones stay more
    distinct behind a filter. No sensor counts as better than the `usual` one, of which there are several samples.
    This network is trained last and apart, since the members get worse if they must learn it too.
    """
    least, sensors = float(np.mean([_excess(encoder, views) for views in usual])), [*usual, *others]
    inputs = torch.cat([_inputs(np.vstack(views), encoder.whitening) for views in sensors])
    excesses = [least] * len(usual)
    excesses += [BLUR_MARGIN * max(_excess(encoder, views) - least, 0) + least for views in others]
    targets = torch.tensor(
        np.repeat(excesses, [np.prod(views.shape[:2]) for views in sensors]), dtype=torch.float32
    )
    network = nn.Sequential(nn.Linear(INPUTS, BLUR_UNITS), nn.ReLU(), nn.Linear(BLUR_UNITS, 1))
    network[2].bias.data.fill_(least)
    for _ in _steps(network.parameters(), BLUR_STEPS):
        drawn = torch.randint(len(inputs), (BATCH,))
        functional.mse_loss(network(inputs[drawn])[:, 0], targets[drawn]).backward()
    fitted = replace(encoder, blur_hidden=_matrix(network[0]), blur_exit=_matrix(network[2]))
    return Encoder.from_arrays(fitted.arrays())


def _excess(encoder: Encoder, views: Floats) -> float:
    uncorrected = replace(encoder, blur_exit=np.zeros_like(encoder.blur_exit))
    scores = compare(uncorrected.signatures(views[:, -1]), uncorrected.signatures(views[:, -3]))
    return float(np.quantile(scores[~np.eye(len(scores), dtype=bool)], 0.99)) - ONE_IN_100


def _train(crowd: Crowd, whitening: Floats, steps: int) -> Sequence[Member]:
    """Teach each member to pick a person's other day out of the batch."""
    members = nn.ModuleList(Member() for _ in range(MEMBERS))
    for step in _steps(members.parameters(), steps):
        inputs = _inputs(np.vstack(_batch(crowd, step)), whitening)
        for member in members:
            scores = member(inputs)
            surprise = torch.cat([scores.logsumexp(axis) - scores.diagonal() for axis in (0, 1)])
            torch.log1p(surprise / DOUBT).mean().backward()
    return list(members)


def _steps(parameters: Iterable[nn.Parameter], count: int) -> Iterator[int]:
    """Count the steps of a training run, and follow the gradients that the caller has left at each."""
    optimiser = torch.optim.AdamW(parameters, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, count, pct_start=0.05, anneal_strategy="linear", cycle_momentum=False
    )
    for step in range(count):
        optimiser.zero_grad()
        yield step
        optimiser.step()
        schedule.step()


def _batch(crowd: Crowd, number: int) -> Floats:
    """Views by day, then person."""
    return crowd.draw(BATCH, other_sensor=number % OTHER_SENSOR_EVERY == 0)


def _inputs(views: Floats, whitening: Floats) -> torch.Tensor:
    return torch.from_numpy(features(views) @ whitening[:-1] + whitening[-1])


def _whitening(sample: Floats) -> Floats:
    variances, axes = np.linalg.eigh(np.cov(sample.T))
    matrix = (axes / np.sqrt(variances + WHITENING_FLOOR * variances.mean()))[:, -INPUTS:]
    matrix /= ((sample - sample.mean(axis=0)) @ matrix).std()
    return np.vstack([matrix, -sample.mean(axis=0) @ matrix]).astype(np.float32)


def _matrix(layer: nn.Linear, gain: float = 1.0) -> Floats:
    return np.vstack([gain * layer.weight.detach().numpy().T, layer.bias.detach().numpy()])
