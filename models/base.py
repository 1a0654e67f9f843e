"""What every trained model offers, how its data is split, and how it is saved."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from models.gpu import Rows
from models.training import Run
from schemas.errors import TooLittleData

Floats = NDArray[np.floating[Any]]

FORMAT = 1
_MIN_ROWS = 5


@dataclass(frozen=True)
class Split[Row]:
    train: list[Row]
    held_out: list[Row]
    keys: list[str] = field(default_factory=list, kw_only=True)  # of the held-out rows


def draw(key: str) -> float:
    """A number in [0, 1) that is the same for this key in every training, on every machine."""
    return zlib.crc32(str(zlib.crc32(key.encode())).encode()) / 2**32


def hold_out[Row](rows: Iterable[Row], key: Callable[[Row], str], what: str) -> Split[Row]:
    """Keep 15% aside by key, so that no version of a model has learned from the held-out rows."""
    split: Split[Row] = Split([], [])
    for row in rows:
        if draw(name := key(row)) < 0.15:
            split.held_out.append(row)
            split.keys.append(name)
        else:
            split.train.append(row)
    require(split, what)
    return split


def require(split: Split[Any], what: str) -> None:
    if min(len(split.train), len(split.held_out)) < _MIN_ROWS:
        raise TooLittleData(
            f"too few {what}: {len(split.train)} to learn from and {len(split.held_out)} to "
            f"hold out, where each needs {_MIN_ROWS}"
        )


def errors_of_the_mean(values: Floats) -> Floats:
    """The squared error of each, were it guessed as the mean of the others."""
    errors: Floats = (values - values.mean()) * len(values) / (len(values) - 1)
    return errors**2


def standard_error(values: Floats) -> float:
    return float(values.std(ddof=1) / len(values) ** 0.5)


def beats(challenger: Floats, rival: Floats) -> bool:
    """Its losses are lower by more than a standard error."""
    gain = rival - challenger
    return bool(gain.mean() > standard_error(gain))


@dataclass(frozen=True)
class Artifact:
    spec: bytes  # JSON
    weights: bytes  # safetensors


class TrainedModel[Data, Spec: msgspec.Struct](ABC):
    """A network with its `Spec`: all else that was learned or chosen, in a form that JSON holds."""

    spec_type: ClassVar[type[msgspec.Struct]]
    loss_name: ClassVar[str]
    baseline_name: ClassVar[str]

    spec: Spec
    network: torch.nn.Module

    @abstractmethod
    def __init__(self, spec: Spec, device: torch.device) -> None:
        """A model of this shape, with weights yet to be trained or loaded."""

    @classmethod
    @abstractmethod
    def split(cls, *stored: Any) -> Data:
        """Stored events as training and held-out data. Raises `TooLittleData`."""

    @classmethod
    @abstractmethod
    def train(cls, data: Data, variant: str, run: Run) -> Self: ...

    @abstractmethod
    def losses(self, data: Data) -> Floats:
        """One loss for each held-out row."""

    @classmethod
    @abstractmethod
    def baseline_losses(cls, data: Data) -> Floats:
        """The same for the fallback, or for the trivial guess where there is no fallback."""

    @classmethod
    def trivial_losses(cls, data: Data) -> Floats | None:
        """The same for a guess that knows nothing, if the baseline knows more."""
        return None

    @classmethod
    @abstractmethod
    def local_losses(cls, data: Data, rows: Rows) -> Floats:
        """For these held-out rows, of a guess that knows only what is usual among the others."""

    def refit(self, data: Data, run: Run) -> None:  # noqa: B027
        """Having faced the gate, learn from the held-out rows too, if `train` has not."""

    @property
    def left_out(self) -> list[str]:
        """Inputs that look like ids, and were not learned."""
        return []

    def save(self) -> Artifact:
        return self._artifact({})

    def _artifact(self, more: dict[str, torch.Tensor]) -> Artifact:
        weights = {name: value.cpu().clone() for name, value in self.network.state_dict().items()}
        weights |= more
        spec = msgspec.json.encode({"format": FORMAT, **msgspec.structs.asdict(self.spec)})
        return Artifact(spec, safetensors.torch.save(weights))

    @classmethod
    def load(cls, artifact: Artifact, device: torch.device) -> Self:
        if (found := msgspec.json.decode(artifact.spec)["format"]) != FORMAT:
            raise ValueError(f"it has format {found}, which needs a newer agristream")
        spec: Any = msgspec.json.decode(artifact.spec, type=cls.spec_type)
        model = cls(spec, device)
        model._restore(safetensors.torch.load(artifact.weights))
        return model

    def _restore(self, weights: dict[str, torch.Tensor]) -> None:
        self.network.load_state_dict(weights)
        self.network.eval()


def model_class(name: str) -> type[TrainedModel[Any, Any]]:
    found: type[TrainedModel[Any, Any]] = import_module(f"models.{name}.model").Model
    return found
