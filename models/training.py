"""What every network shares: device, batches, inference, the training loop, early stopping."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from models.adam import Adam
from models.cores import side_by_side, work_through
from models.gpu import Arrays, Graphed, Rows, within_memory
from schemas.errors import ModelError

Optimizer = Adam | torch.optim.Optimizer
Loss = Callable[..., Tensor]
Report = Callable[[int, int, float], None]  # epoch, most epochs, held-out loss or NaN

_STEPS_APART = 16  # after which the cores are free for others, and an interrupt is heard


@dataclass(frozen=True)
class Run:
    """The circumstances of one training."""

    device: torch.device
    seed: int = 0
    report: Report = lambda epoch, epochs, loss: None
    epochs: int | None = None  # the most, in place of the network's own limit
    pretrained: str | None = None  # the encoder that questions may go on from: a name or a folder

    def start(self) -> np.random.Generator:
        """Seeds PyTorch, so call it before making the network."""
        torch.manual_seed(self.seed)
        return np.random.default_rng(self.seed)


def choose_device(setting: str) -> torch.device:
    if setting == "cuda" and not torch.cuda.is_available():
        raise ModelError("AGRISTREAM_DEVICE is cuda, but PyTorch sees no GPU: set it to auto")
    return torch.device("cuda" if setting != "cpu" and torch.cuda.is_available() else "cpu")


def device_of(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


def mixed_precision(device: torch.device) -> torch.autocast:
    """Products in bfloat16, for training. With no instructions for it, that would be slower."""
    able = (
        torch.cuda.is_bf16_supported(including_emulation=False)
        if device.type == "cuda"
        else torch.cpu._is_avx512_bf16_supported()
    )
    return torch.autocast(device.type, torch.bfloat16, enabled=able, cache_enabled=False)


def in_double[N: nn.Module](network: N, without: Iterable[Tensor] = ()) -> N:
    """A copy to serve with. In float32 the last digits of an answer would depend on its batch."""
    return copy.deepcopy(network, {id(each): None for each in without}).double().eval()


def batches(
    lengths: NDArray[np.integer], size: int, rng: np.random.Generator | None = None
) -> list[Rows]:
    """Row numbers in batches of like length, which need little padding; shuffled given `rng`."""
    if rng is None:
        order = np.argsort(lengths, kind="stable")
    else:
        order = np.argsort(lengths + rng.random(len(lengths)))
    chunks = [order[start : start + size] for start in range(0, len(order), size)]
    return chunks if rng is None else [chunks[n] for n in rng.permutation(len(chunks))]


def in_order(count: int, size: int) -> list[Rows]:
    return batches(np.zeros(count, dtype=int), size)


def infer(
    answer: Callable[[Rows], Tensor],
    parts: Sequence[Rows],
    *shape: int,
    through: Callable[[Callable[[Rows], None], Sequence[Rows]], None] = work_through,
) -> NDArray[np.float32]:
    """The answers, each of this `shape`, for all the rows in `parts`, by row number.

    By default several threads call `answer` at once.
    """
    answers = np.empty((sum(map(len, parts)), *shape), dtype=np.float32)

    @torch.no_grad()
    def fill(rows: Rows) -> None:
        answers[rows] = answer(rows).cpu().numpy()

    through(fill, parts)
    return answers


def falling(rate: float, epochs: int) -> list[float]:
    return [rate * (1 - epoch / epochs) for epoch in range(epochs)]


def _step(loss: Loss, optimizers: Sequence[Optimizer], *batch: Tensor) -> None:
    weights = [w for each in optimizers for group in each.param_groups for w in group["params"]]
    for weight in weights:
        weight.grad = None
    loss(*batch).backward()
    nn.utils.clip_grad_norm_(weights, 5.0)
    for optimizer in optimizers:
        optimizer.step()


def fit(
    network: nn.Module,
    optimizers: Sequence[Optimizer],
    epoch_batches: Callable[[], Iterable[Rows]],
    batch_loss: Loss | Sequence[Loss],
    held_out_loss: Callable[[], float] | None,
    *,
    arrays: Callable[[Rows], Arrays] = lambda rows: [rows],
    rates: Sequence[float] = (),
    epochs: int = 0,
    patience: float = math.inf,
    run: Run,
) -> int:
    """Train until the held-out loss has not fallen for `patience` epochs; keep the best weights.

    Returns their epoch. With no held-out loss, that is the last.

    `batch_loss` gets a batch's `arrays` as tensors on the device. All that differs from batch to
    batch must come that way: see `Graphed`. With `rates`, one for each epoch and only for `Adam`,
    the steps run one by one, and `epochs` defaults to all of them.

    Given a loss for each optimiser, those share no weights, and may each learn on a core.
    """
    learners = (
        [(batch_loss, optimizers)]
        if callable(batch_loss)
        else [(loss, [each]) for loss, each in zip(batch_loss, optimizers, strict=True)]
    )

    steps = [partial(_step, *learner) for learner in learners]

    def in_turn(*batch: Tensor) -> None:
        for step in steps:
            step(*(part.to(run.device) for part in batch))

    def tensors(rows: Rows) -> list[Tensor]:
        return list(map(torch.from_numpy, arrays(rows)))

    def learn_together(parts: Iterable[Rows]) -> None:
        within_memory(lambda rows: learn(*tensors(rows)), parts)

    def learn_apart(parts: Iterable[Rows]) -> None:
        waiting = map(tensors, parts)
        while some := list(islice(waiting, _STEPS_APART)):
            side_by_side(lambda step: [step(*batch) for batch in some], steps)

    learn = Graphed(in_turn, run.device) if run.device.type == "cuda" and not rates else in_turn
    few_cores = run.device.type == "cpu" and torch.get_num_threads() <= 2 * len(learners)
    learn_epoch = learn_apart if few_cores and learners[1:] else learn_together
    epochs = run.epochs or epochs or len(rates)
    epochs = min(epochs, len(rates)) if rates else epochs
    best_loss, best_epoch, best_weights = math.inf, 0, None
    for epoch in range(1, epochs + 1):
        for optimizer in optimizers if rates else ():
            optimizer.param_groups[0]["lr"].fill_(rates[epoch - 1])
        network.train()
        learn_epoch(epoch_batches())
        network.eval()
        if held_out_loss is None:
            run.report(epoch, epochs, math.nan)
            continue
        with torch.no_grad():
            loss = held_out_loss()
        run.report(epoch, epochs, loss)
        if loss < best_loss:
            best_loss, best_epoch, best_weights = loss, epoch, copy.deepcopy(network.state_dict())
        elif epoch - best_epoch >= patience:
            break
    if held_out_loss is None:
        return epochs
    if best_weights is None:
        raise ModelError("training diverged: the held-out loss was never a number")
    network.load_state_dict(best_weights)
    return best_epoch
