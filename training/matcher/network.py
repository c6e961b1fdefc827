"""Fit an encoder to a crowd."""

from dataclasses import replace

import numpy as np
import scipy.linalg
import torch
from torch import nn
from torch.nn import functional

from heartlatch.models.encoder import Encoder, Floats, features
from training.matcher.corpus import HEARTPRINT
from training.matcher.people import Crowd

MEMBERS, BLOCKS, WIDTH, MEMBER_SIZE = 4, 2, 256, 64
STEPS, BATCH, LEARNING_RATE, WEIGHT_DECAY = 3000, 256, 8e-3, 0.05
SHARPNESS = 25.0  # from cosines to log-odds
DOUBT = (
    2.0  # nats of loss from which a pair counts less and less: a few visits are filed under the wrong name
)

OTHER_SENSOR_EVERY = 4  # batches

SAMPLE_BATCHES = 100  # for the parts that are fitted in closed form
WHITENING_FLOOR = 0.02  # of the mean variance
DISCRIMINANTS, DISCRIMINANT_FLOOR, DISCRIMINANT_WEIGHT = 24, 0.05, 0.3
FAMILIAR_FLOOR = 1e-4  # of a beat's power
EMBEDDING_SIZE = 64
COHORT = 2000
SENSORS, PER_SENSOR = 90, 100


class Member(nn.Module):
    """One perceptron of the ensemble, as `Encoder.member_embeddings` runs it."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.entry, self.exit = nn.Linear(inputs, WIDTH), nn.Linear(WIDTH, MEMBER_SIZE)
        self.inner = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(BLOCKS))
        self.outer = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(BLOCKS))

    def forward(self, white: torch.Tensor) -> torch.Tensor:
        """Embed whitened features."""
        with torch.autocast("cpu", torch.bfloat16):
            state = self.entry(white)
            for inner, outer in zip(self.inner, self.outer, strict=True):
                state = state + outer(inner(functional.rms_norm(state, [WIDTH])).relu())
            return functional.normalize(self.exit(state).float(), dim=-1)


def fit(crowd: Crowd) -> Encoder:
    """Train the members, then fit what joins them."""
    views = np.vstack(np.hstack([_batch(crowd, number) for number in range(SAMPLE_BATCHES)]))
    sample = features(views)
    centre = sample.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(sample.T))
    whitening = (axes / np.sqrt(variances + WHITENING_FLOOR * variances.mean())).astype(np.float32)
    whitening /= ((sample - centre) @ whitening).std()

    members = _train(crowd, centre, whitening)
    encoder = Encoder(
        centre,
        whitening,
        entry=np.array([_matrix(member.entry) for member in members]),
        inner=np.array([[_matrix(member.inner[n], WIDTH**0.5) for member in members] for n in range(BLOCKS)]),
        outer=np.array([[_matrix(member.outer[n]) for member in members] for n in range(BLOCKS)]),
        exit=np.array([_matrix(member.exit) for member in members]),
        discriminant=_discriminant((sample - centre) @ whitening),
        fusion=np.zeros(0, np.float32),
        cohort=np.zeros(0, np.float32),
        sensors=np.zeros(0, np.float32),
        familiar=_familiar(crowd.real(HEARTPRINT, COHORT * 2)[0, :, :-1]),
    )
    encoder = replace(encoder, fusion=_fusion(encoder.member_embeddings(views)))
    sensors = [encoder.embed(crowd.draw(PER_SENSOR, other_sensor=True)[0]) for _ in range(SENSORS)]
    encoder = replace(encoder, cohort=encoder.embed(crowd.draw(COHORT)[0]), sensors=np.array(sensors))
    return Encoder.from_arrays(encoder.arrays())


def _batch(crowd: Crowd, number: int) -> Floats:
    """Views by day, then person."""
    return crowd.draw(BATCH, other_sensor=number % OTHER_SENSOR_EVERY == 0)


def _train(crowd: Crowd, centre: Floats, whitening: Floats) -> nn.ModuleList:
    """Teach each member to pick a person's other day out of the batch."""
    members = nn.ModuleList(Member(len(centre)) for _ in range(MEMBERS))
    optimiser = torch.optim.AdamW(members.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, STEPS, pct_start=0.1, anneal_strategy="linear", cycle_momentum=False
    )
    for step in range(STEPS):
        white = torch.from_numpy((features(np.vstack(_batch(crowd, step))) - centre) @ whitening)
        optimiser.zero_grad()
        for member in members:
            enrolled, probes = member(white).chunk(2)
            odds = SHARPNESS * enrolled @ probes.T
            surprise = torch.cat([odds.logsumexp(axis) - odds.diagonal() for axis in (0, 1)])
            torch.log1p(surprise / DOUBT).mean().backward()
        optimiser.step()
        schedule.step()
    return members


def _matrix(layer: nn.Linear, gain: float = 1.0) -> Floats:
    return np.vstack([gain * layer.weight.detach().numpy().T, layer.bias.detach().numpy()])


def _discriminant(white: Floats) -> Floats:
    """The directions in which people differ most, for how much each changes between days."""
    within = np.cov(np.subtract(*np.split(white, 2)).T) / 2
    _, axes = scipy.linalg.eigh(np.cov(white.T), within + DISCRIMINANT_FLOOR * np.eye(len(within)))
    return axes[:, -DISCRIMINANTS:].astype(np.float32)


def _familiar(beats: Floats) -> Floats:
    """Whiten these beats, to a median length of one."""
    variances, axes = np.linalg.eigh(np.cov(beats.T))
    matrix = axes / np.sqrt(variances + FAMILIAR_FLOOR)
    matrix /= np.median(np.linalg.norm((beats - beats.mean(axis=0)) @ matrix, axis=1))
    return np.vstack([matrix, -beats.mean(axis=0) @ matrix]).astype(np.float32)


def _fusion(outputs: Floats) -> Floats:
    """Weigh the outputs, and drop the directions that they hardly use."""
    weights = np.sqrt(np.repeat([1 / MEMBERS, DISCRIMINANT_WEIGHT], [MEMBERS * MEMBER_SIZE, DISCRIMINANTS]))
    weighted = outputs * weights
    _, axes = np.linalg.eigh(weighted.T @ weighted)
    return (weights[:, None] * axes[:, -EMBEDDING_SIZE:]).astype(np.float32)
