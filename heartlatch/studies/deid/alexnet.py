"""Turn ECGs into images as the thesis does, and classify them with AlexNet. Only this module needs torch."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from heartlatch.errors import HeartlatchError
from heartlatch.extras import require
from heartlatch.privacy.beats import Waves
from heartlatch.studies.deid.classifiers import Classification
from heartlatch.studies.deid.ptbxl import Mask

SIDE = 32
RANGE_MV = 2.0  # to each side of mid-grey
CHANNELS = (64, 192, 384, 256, 256)
SLIMMING, HIDDEN = 4, 128  # from scratch: a few hundred records cannot fill the published 57 million weights
EPOCHS, BATCH, LEARNING_RATE = 12, 32, 1e-3
SCRATCH_PIXELS, PRETRAINED_PIXELS = 64, 224  # its strides need at least 63; ImageNet's weights expect 224

_IMAGENET_MEAN, _IMAGENET_DEVIATION = 0.449, 0.226


def images(signals: Waves) -> NDArray[np.uint8]:
    """Turn signals (records, leads, 1000) in mV into images (records, 3, 32, 32).

    Leads I, II and III become red, green and blue. Samples fill the rows, and the last 24 pixels are black.
    """
    levels = np.rint(np.interp(signals[:, :3], (-RANGE_MV, RANGE_MV), (0, 255))).astype(np.uint8)
    return np.pad(levels, ((0, 0), (0, 0), (0, SIDE**2 - levels.shape[2]))).reshape(-1, 3, SIDE, SIDE)


def convolutions(slimming: int = 1) -> Any:  # noqa: ANN401
    """Build AlexNet's convolutional layers, numbered as in torchvision."""
    from torch import nn

    layers, widths = nn.Sequential(), [3, *(count // slimming for count in CHANNELS)]
    for place, (kernel, stride, padding) in enumerate([(11, 4, 2), (5, 1, 2), *[(3, 1, 1)] * 3]):
        layers.extend([nn.Conv2d(widths[place], widths[place + 1], kernel, stride, padding), nn.ReLU()])
        if place not in {2, 3}:
            layers.append(nn.MaxPool2d(3, 2))
    return layers


@dataclass(frozen=True, slots=True)
class AlexNet:
    """With pretrained convolutions only the last layer is trained. Otherwise a slim network is trained whole."""

    pretrained: Any = None

    @classmethod
    def load(cls, weights: Path | None) -> Self:
        """Load torchvision's state dictionary, if one is given. Only its tensors are read."""
        require("train", "torch")
        if weights is None:
            return cls()
        import torch

        network = torch.nn.ModuleDict({"features": convolutions()})
        try:
            state = torch.load(weights, "cpu", weights_only=True)
            network.load_state_dict({name: state[name] for name in network.state_dict()})
        except (OSError, EOFError, pickle.UnpicklingError, RuntimeError, LookupError, TypeError) as error:
            raise HeartlatchError(f"{weights} does not hold the weights of torchvision's AlexNet.") from error
        return cls(network["features"])

    @property
    def label(self) -> str:
        """A description of the training, for the report."""
        if self.pretrained:
            return f"pretrained convolutions at {PRETRAINED_PIXELS} pixels, and a new last layer"
        return f"trained from scratch: 1/{SLIMMING} of the channels, {SCRATCH_PIXELS} pixels, {EPOCHS} epochs"

    def hits(self, task: Classification, signals: Waves) -> Mask:
        """Train on signals (records, leads, 1000) in mV, and mark the tested records that come out right."""
        import torch

        pixels = (torch.from_numpy(images(signals)) / 255 - _IMAGENET_MEAN) / _IMAGENET_DEVIATION
        learn = self._transfer if self.pretrained else _from_scratch
        guesses = learn(pixels[task.training], task.classes[task.training], pixels[task.tested])
        return np.asarray(guesses == task.classes[task.tested])

    def _transfer(self, training: Any, classes: Any, tested: Any) -> Any:  # noqa: ANN401
        import torch

        network = torch.nn.Sequential(torch.nn.Upsample(PRETRAINED_PIXELS), self.pretrained)
        with torch.no_grad():
            known, unknown = (
                torch.cat([network(batch).mean(dim=(2, 3)) for batch in pixels.split(BATCH)]).numpy()
                for pixels in (training, tested)
            )
        return LogisticRegression(max_iter=1000).fit(known, classes).predict(unknown)


def _from_scratch(training: Any, classes: Any, tested: Any) -> Any:  # noqa: ANN401
    import torch
    from torch import nn

    torch.manual_seed(0)
    torch.set_num_threads(1)
    head = [
        nn.Linear(CHANNELS[-1] // SLIMMING, HIDDEN),
        nn.ReLU(),
        nn.Dropout(),
        nn.Linear(HIDDEN, HIDDEN),
        nn.ReLU(),
    ]
    network = nn.Sequential(
        nn.Upsample(SCRATCH_PIXELS), *convolutions(SLIMMING), nn.Flatten(), *head, nn.Linear(HIDDEN, 2)
    )
    for layer in network:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight)
    centre = training.mean(dim=0)
    spread = (training - centre).std()
    optimiser = torch.optim.Adam(network.parameters(), LEARNING_RATE)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(training)).split(BATCH):
            # Where in the beat a record starts is chance, so the rows are rolled.
            augmented = (
                ((training[batch] - centre) / spread).flatten(2).roll(int(torch.randint(SIDE**2, ())), 2)
            )
            guesses = network(augmented.unflatten(2, (SIDE, SIDE)))
            optimiser.zero_grad()
            nn.functional.cross_entropy(guesses, torch.from_numpy(classes)[batch]).backward()
            optimiser.step()
    with torch.no_grad():
        return network.eval()((tested - centre) / spread).argmax(dim=1).numpy()
