"""What a GPU needs and a CPU does not: larger batches, fewer launches, and care with memory."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from schemas.errors import ModelError

Rows = NDArray[np.intp]
Arrays = Iterable[NDArray[Any]]

# By default cuDNN rounds to TF32's 10 bits, and a cosine would then depend on device and batch.
# The switch is the whole process's, so threads could not safely turn it on and off.
torch.backends.cudnn.allow_tf32 = False


def at_once(on_cpu: int, device: torch.device) -> int:
    """The size of an inference batch, given the one that suits a processor's cache."""
    return on_cpu * 32 if device.type == "cuda" else on_cpu


def on(device: torch.device, arrays: Arrays) -> list[Tensor]:
    return [torch.from_numpy(array).to(device, non_blocking=True) for array in arrays]


def within_memory(work: Callable[[Rows], object], batches: Iterable[Rows]) -> None:
    """Work through the batches in order, in halves once the GPU has run out of memory."""
    waiting, most = deque(batches), math.inf
    while waiting:
        rows = waiting.popleft()
        if len(rows) > most:
            waiting.extendleft(reversed(np.array_split(rows, 2)))
            continue
        try:
            work(rows)
        except torch.OutOfMemoryError:
            if len(rows) == 1:
                raise ModelError(
                    "the GPU has no memory for even one row: free some, or set AGRISTREAM_DEVICE "
                    "to cpu"
                ) from None
            most = math.ceil(len(rows) / 2)
            waiting.appendleft(rows)


class Graphed:
    """Runs a training step as a CUDA graph, one for each shape of batch that recurs.

    A step is hundreds of kernels, each of which takes longer to launch than to run. A graph
    repeats the kernels and not the Python, so `step` must depend on nothing but tensors on the
    device and their shapes, and must not read a value back.
    """

    def __init__(self, step: Callable[..., None], device: torch.device) -> None:
        self._step, self._device = step, device
        self._stream = torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()  # shared, since a step leaves nothing in it
        self._inputs: dict[tuple[torch.Size, ...], list[Tensor]] = {}
        self._graphs: dict[tuple[torch.Size, ...], torch.cuda.CUDAGraph] = {}
        self._short_of_memory = False

    def __call__(self, *batch: Tensor) -> None:
        """`batch` is on the CPU."""
        try:
            self._run(batch)
        except torch.OutOfMemoryError:
            self._short_of_memory = True  # graphs hold on to theirs, so do without them
            self._graphs.clear()
            raise

    def _run(self, batch: tuple[Tensor, ...]) -> None:
        shape = tuple(part.shape for part in batch)
        if new := shape not in self._inputs:
            self._inputs[shape] = [torch.empty_like(part, device=self._device) for part in batch]
        inputs = self._inputs[shape]
        for target, part in zip(inputs, batch, strict=True):
            target.copy_(part, non_blocking=True)
        if new or self._short_of_memory:
            # The libraries and the optimiser set themselves up here, which a graph cannot hold.
            self._stream.wait_stream(torch.cuda.current_stream())
            try:
                with torch.cuda.stream(self._stream):
                    self._step(*inputs)
            finally:
                torch.cuda.current_stream().wait_stream(self._stream)
            return
        if shape not in self._graphs:
            graph = self._graphs[shape] = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, self._pool, self._stream, "thread_local"):
                self._step(*inputs)
        self._graphs[shape].replay()
