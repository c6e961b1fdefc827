"""The classifier of findings in torch, for training."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from heartlatch.privacy.beats import Waves
from heartlatch.privacy.findings import FINDINGS, POINTS, SUPERCLASSES, context, features

LEARNING_RATE = 6e-3
LEAD_I_ALONE, ANY_LEAD_ALONE = 0.25, 0.15  # shares of the examples
LEAK_COST = torch.tensor([1.0, 2.0])  # the cost of telling age, and sex, beyond the true diagnosis

_WEIGHTS = torch.tensor([2.0 if finding in SUPERCLASSES else 1.0 for finding in FINDINGS])


@dataclass(frozen=True, slots=True)
class Recipe:
    """How a classifier is trained."""

    width: int
    epochs: int
    batch: int
    decay: float
    dropout: float
    uncalibrated: float  # the share of the examples whose size is hidden
    leak_weight: float  # of `LEAK_COST`


TWELVE_LEAD_RECIPE = Recipe(48, 120, 64, decay=0.5, dropout=0.2, uncalibrated=0.2, leak_weight=1)
LEAD_I_RECIPE = Recipe(128, 40, 256, decay=0.3, dropout=0.2, uncalibrated=1, leak_weight=0)
"""It needs no penalty for age and sex, since only one of a few groups is kept of what it reads."""


@dataclass(frozen=True, slots=True)
class TrainingSet:
    """The inputs and labels of the training records."""

    beats: Waves  # (records, leads, 206), in mV
    rhythms: Waves  # (records, 3)
    findings: NDArray[np.bool_]  # (records, 14)
    attributes: Waves  # (records, 2): age and sex, less what the diagnosis predicts of them, at unit variance
    spans: Waves  # (leads,), in mV
    recipe: Recipe

    def augmented(self, rows: NDArray[np.intp], rng: np.random.Generator) -> list[Tensor]:
        """Return a batch as another device might record it, with fewer leads, other gains and some noise."""
        count, leads = len(rows), np.arange(len(self.spans))
        kind = rng.random((count, 1))
        one = leads == np.where(kind < LEAD_I_ALONE, 0, rng.integers(len(leads), size=(count, 1)))
        others = rng.random((count, len(leads))) < rng.uniform(0, 2.5, (count, 1))
        present = one | others & (kind > LEAD_I_ALONE + ANY_LEAD_ALONE)
        beats, calibrated = self.beats[rows], rng.random(count) > self.recipe.uncalibrated
        usual = present @ self.spans / (np.ptp(beats, axis=2) * present + 1e-6).sum(axis=1)
        gains = np.where(calibrated, 1, usual)[:, None] * rng.lognormal(0, 0.05, present.shape)
        waves = np.take_along_axis(beats, POINTS + rng.integers(-2, 3, (count, 1, 1)), axis=2)
        waves = waves * gains[..., None] + rng.normal(0, 0.01, waves.shape)
        inputs = (
            features(waves.astype(np.float32)),
            present,
            context(self.rhythms[rows], present.sum(axis=1), calibrated),
        )
        return [
            torch.tensor(array).float() for array in (*inputs, self.findings[rows], self.attributes[rows])
        ]


class Member(nn.Module):
    """One perceptron of `FindingClassifier`. Its pooling is a shared matrix plus one for each lead."""

    def __init__(self, leads: int, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.entry = nn.Linear(2 * len(POINTS) + 3, width, bias=False)
        self.entry_bias = nn.Parameter(torch.zeros(leads, width))
        self.shared = nn.Parameter(0.1 * torch.randn(width, width))
        self.own = nn.Parameter(0.05 * torch.randn(leads, width, width))
        self.setting = nn.Linear(5, width)
        self.exit = nn.Linear(width, len(FINDINGS))

    def forward(self, leads: Tensor, present: Tensor, setting: Tensor) -> Tensor:
        """Return the log-odds (batch, 14) from features (batch, leads, 99), a mask of leads, and context."""
        each = (self.entry(leads) + self.entry_bias).relu() * present[..., None]
        pooled = (
            each.flatten(1) @ (self.shared + self.own).flatten(0, 1) / present.sum(1, keepdim=True).sqrt()
        )
        return self.exit(functional.dropout((pooled + self.setting(setting)).relu(), self.dropout))

    def arrays(self) -> list[Waves]:
        """Return the weights in the order of `FindingClassifier`'s fields."""
        pooling = self.shared + self.own, self.setting.weight.T, self.setting.bias
        weights = self.entry.weight.T, self.entry_bias, *pooling, self.exit.weight.T, self.exit.bias
        return [weight.detach().numpy() for weight in weights]


def train(examples: TrainingSet, rows: NDArray[np.intp], rng: np.random.Generator) -> Member:
    """Fit a member to these records."""
    recipe = examples.recipe
    member, batches = Member(len(examples.spans), recipe.width, recipe.dropout), len(rows) // recipe.batch
    optimiser = torch.optim.AdamW(member.parameters(), weight_decay=recipe.decay)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, LEARNING_RATE, total_steps=recipe.epochs * batches
    )
    # One batch is too few to measure a covariance, so its slope is taken from a running mean.
    leak = torch.zeros(len(FINDINGS), 2)
    for _ in range(recipe.epochs):
        for batch in np.array_split(rng.permutation(rows), batches):
            *inputs, findings, attributes = examples.augmented(batch, rng)
            odds = member(*inputs)
            centred = odds.sigmoid() - odds.sigmoid().mean(dim=0)
            covariance = (centred / (centred.std(dim=0).detach() + 0.05)).T @ attributes / len(batch)
            loss = functional.binary_cross_entropy_with_logits(odds, findings, _WEIGHTS)
            optimiser.zero_grad()
            (loss + (recipe.leak_weight * LEAK_COST * leak * covariance).sum()).backward()
            optimiser.step()
            schedule.step()
            leak = leak.lerp(covariance.detach(), 0.05)
    return member
