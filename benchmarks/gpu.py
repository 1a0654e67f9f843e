"""Time the networks on this host's CPU and GPU: `python -m benchmarks.gpu [WORD ...]`.

Needs only PyTorch and NumPy. Inputs are generated and weights are random, so this measures speed
alone. Each time is a median, after a warm-up, and includes copying to and from the device. The
CPU gets whichever number of threads is fastest for the job.
"""

import argparse
import os
import random
import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from agristream.sample import questions as sample
from models.crop import network as crop
from models.crop.paper import network as paper_crop
from models.height import network as height
from models.height.curve import Curve
from models.height.paper import network as paper_height
from models.members import unseen_rows
from models.questions import network as questions
from models.questions.alphabet import Alphabet
from models.recommender import network as recommender
from models.recommender.paper import network as paper
from models.training import Run

Work = Callable[[], object]  # ends with its result on the CPU, so the clock needs no other wait
Job = Callable[[int, Run], Work]

_ITEMS, _TERMS, _DIMENSIONS, _CROPS = 12_000, 6_000, 100, 17
_REPEATS = 3


def _catalogue(run: Run) -> tuple[recommender.Network, recommender.Items]:
    rng, shape = np.random.default_rng(0), (1 + _ITEMS, recommender.TERMS)
    terms, weights = rng.integers(_TERMS, size=shape), np.full(shape, 0.2, dtype=np.float32)
    items = recommender.Items(np.arange(1 + _ITEMS), terms, weights)
    return recommender.Network(1 + _ITEMS, _TERMS).to(run.device).eval(), items.to(run.device)


def _histories(users: int, rng: np.random.Generator) -> list[list[int]]:
    """Eight clicks on average."""
    return [rng.integers(1, 1 + _ITEMS, 2 + n).tolist() for n in rng.geometric(1 / 6, users)]


def recommender_training(users: int, run: Run) -> Work:
    rng = run.start()
    network, items = _catalogue(run)
    histories = _histories(users, rng)
    return partial(recommender.train, network, items, histories, histories[: users // 4], rng, run)


def recommender_ranking(users: int, run: Run) -> Work:
    """As far as each user's candidates."""
    histories, step = _histories(users, run.start()), recommender.users_at_once(_ITEMS)
    network, items = _catalogue(run)
    vectors, reader = network.vectors(items), network.reader()
    return lambda: [
        reader.scores(histories[n : n + step], vectors).topk(200).indices.cpu()
        for n in range(0, users, step)
    ]


def _paper_catalogue(run: Run) -> tuple[paper.Network, torch.Tensor]:
    texts = torch.randn(1 + _ITEMS, _DIMENSIONS, device=run.device)
    return paper.Network(1, _DIMENSIONS).to(run.device).eval(), texts


def paper_recommender_training(users: int, run: Run) -> Work:
    rng = run.start()
    network, texts = _paper_catalogue(run)
    examples = paper.examples(_histories(users, rng))
    held_out = examples[: min(users // 4, 2_000)]
    return partial(paper.train, network, texts, examples, held_out, rng, run)


def paper_recommender_ranking(users: int, run: Run) -> Work:
    histories = _histories(users, run.start())
    network, texts = _paper_catalogue(run)
    return lambda: [network.rank(histories[n : n + 64], texts) for n in range(0, users, 64)]


def _encoder(texts: list[str], run: Run) -> tuple[questions.Network, Alphabet]:
    alphabet = Alphabet(sorted(set("".join(texts))))
    return questions.Network(alphabet.size, _DIMENSIONS).to(run.device).eval(), alphabet


def question_training(count: int, run: Run) -> Work:
    rng, pairs = run.start(), sample.pairs(random.Random(0), count)
    network, alphabet = _encoder([pair["text_a"] for pair in pairs], run)
    examples = [
        (alphabet.encode(pair["text_a"]), alphabet.encode(pair["text_b"]), pair["label"])
        for pair in pairs
    ]
    return partial(questions.train, network, examples, examples[: count // 6], rng, run)


def question_embedding(count: int, run: Run) -> Work:
    texts = [pair["text_a"] for pair in sample.pairs(random.Random(0), count)]
    network, alphabet = _encoder(texts, run)
    return lambda: network.embed([alphabet.encode(text) for text in texts])


def _soils(count: int, run: Run) -> tuple[paper_crop.Network, paper_crop.Inputs]:
    rng = run.start()
    numbers, classes = rng.random((count, 16), dtype=np.float32), rng.integers(6, size=(count, 3))
    network = paper_crop.Network(16, [5, 5, 5], 5, _CROPS)
    return network.to(run.device).eval(), paper_crop.Inputs(numbers, classes, classes)


def paper_crop_training(count: int, run: Run) -> Work:
    rng, (network, inputs) = run.start(), _soils(count, run)
    crops, few = rng.integers(_CROPS, size=count), _soils(count // 6, run)[1]
    return partial(paper_crop.train, network, (inputs, crops), (few, crops[: count // 6]), rng, run)


def paper_crop_scoring(count: int, run: Run) -> Work:
    network, inputs = _soils(count, run)
    return partial(network.probabilities, inputs)


def _trees(count: int, run: Run) -> tuple[paper_height.Network, paper_height.Trees]:
    curve, dbh_cm = Curve(20, 0.07, 1.4), 2 + 50 * torch.rand(count)
    network = paper_height.Network(curve, 27)
    return network.to(run.device), (dbh_cm.numpy(), curve(dbh_cm).numpy())


def paper_height_training(count: int, run: Run) -> Work:
    network, trees = _trees(count, run)
    return partial(paper_height.train, network, trees, _trees(count // 6, run)[1], run.start(), run)


def paper_height_scoring(count: int, run: Run) -> Work:
    network, (dbh_cm, _) = _trees(count, run)
    return partial(network.heights, dbh_cm)


def crop_training(count: int, run: Run) -> Work:
    rng, soils = run.start(), _soils(count, run)[1]
    layout = crop.Layout(19, range(16), range(16, 19), [5] * 3, [(n, n) for n in range(16, 19)], 5)
    network, crops = crop.Network(layout, _CROPS).to(run.device), rng.integers(_CROPS, size=count)
    unseen = unseen_rows([None] * count, rng.random(count) < 0.15, rng)
    return partial(crop.train, network, crop.Inputs(*soils), crops, unseen, rng, run)


def height_training(count: int, run: Run) -> Work:
    rng, (paper_network, sizes) = run.start(), _trees(count, run)
    species, plots = rng.integers(5, size=count), np.arange(count) // 20
    ranks = rng.random((count, 3), dtype=np.float32)
    trees = height.Trees(*sizes, ranks, 1 + species[:, None], plots, species)
    network = height.Network(paper_network.curve, 27, 3, [5]).to(run.device)
    unseen = unseen_rows([None] * count, rng.random(count) < 0.15, rng)
    return partial(height.train, network, trees, unseen, rng, run)


JOBS: list[tuple[Job, str, tuple[int, int]]] = [
    (recommender_training, "users", (500, 10_000)),
    (recommender_ranking, "users", (1, 2_048)),
    (paper_recommender_training, "users", (500, 10_000)),
    (paper_recommender_ranking, "users", (1, 2_048)),
    (question_training, "pairs", (500, 8_000)),
    (question_embedding, "questions", (1, 100_000)),
    (crop_training, "readings", (500, 10_000)),
    (paper_crop_training, "readings", (500, 10_000)),
    (paper_crop_scoring, "readings", (1, 100_000)),
    (height_training, "trees", (500, 10_000)),
    (paper_height_training, "trees", (500, 10_000)),
    (paper_height_scoring, "trees", (1, 100_000)),
]


def seconds(work: Work, repeats: int) -> float:
    """The median of at least `repeats` runs, and of more where they are short."""
    times: list[float] = []
    while len(times) < repeats or sum(times) < 0.2:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def best_threads(work: Work) -> int:
    """Halves the threads until that is plainly slower."""
    threads, times = len(os.sched_getaffinity(0)), dict[int, float]()
    work()
    while threads:
        torch.set_num_threads(threads)
        times[threads] = seconds(work, 1)
        threads = 0 if times[threads] > 1.3 * min(times.values()) else threads // 2
    return min(times, key=times.__getitem__)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the jobs with one of these in the name")
    parser.add_argument("--epochs", type=int, default=3, help="of each training (default: 3)")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.exit(message="Skipped: PyTorch sees no GPU.\n")
    cpu, gpu = (Run(torch.device(name), epochs=options.epochs) for name in ("cpu", "cuda"))
    cores = len(os.sched_getaffinity(0))
    print(f"{torch.cuda.get_device_name()}, {cores} CPU cores, PyTorch {torch.__version__}\n")
    print("| Job | Input | CPU, ms | Threads | GPU, ms | Speed-up |\n" + "| --- " * 6 + "|")
    for job, unit, sizes in JOBS:
        if options.words and not any(word in job.__name__ for word in options.words):
            continue
        for size in sizes:
            torch.set_num_threads(threads := best_threads(job(size, Run(cpu.device, epochs=1))))
            on_cpu = seconds(job(size, cpu), _REPEATS)
            (work := job(size, gpu))()
            on_gpu = seconds(work, _REPEATS)
            print(
                f"| {job.__name__.replace('_', ' ').capitalize()} | {size:,} {unit} "
                f"| {on_cpu * 1000:,.2f} | {threads} | {on_gpu * 1000:,.2f} "
                f"| {on_cpu / on_gpu:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
