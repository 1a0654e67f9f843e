"""What agristream answers, as it appears on result topics and in exports."""

from typing import Literal

from msgspec import Struct

Verdict = Literal["duplicate", "similar", "new"]


class RecommendedItem(Struct, gc=False):
    item_id: str
    score: float
    reason: str
    related_item_id: str | None = None  # the one that the reason names


class Recommendation(Struct):
    user_id: str | None
    model_version: str
    recommendation_id: str
    items: list[RecommendedItem]


class Page(Recommendation):
    next_page: str | None


class Evidence(Struct):
    """What decided, and the terms of two questions by kind. In a match, `b` is the candidate."""

    basis: Literal["wording", "expert", "model", "group"]
    shared: dict[str, list[str]]
    only_a: dict[str, list[str]]
    only_b: dict[str, list[str]]


class Candidate(Struct):
    question_id: str
    text: str
    probability: float
    verdict: Verdict
    evidence: Evidence


class Match(Struct):
    question_id: str
    text: str
    verdict: Verdict
    canonical_id: str  # of the question that heads its group, which may be itself
    answer: str | None  # only with the verdict `duplicate`
    answer_question_id: str | None
    candidates: list[Candidate]
    model_version: str


class PairScore(Struct):
    probability: float
    verdict: Verdict
    evidence: Evidence
    model_version: str


class CropChance(Struct, gc=False):
    crop: str
    probability: float


class Driver(Struct, gc=False):
    """An input, and about how much it adds to the logarithm of the best crop's odds."""

    input: str
    value: float | str
    effect: float


class Flag(Struct, omit_defaults=True):
    """An input unlike those that a model learned from."""

    model: Literal["crop", "height"]
    input: str
    value: float | str
    problem: Literal["out of range", "unseen", "unlike its plot"]
    range: tuple[float, float] | None = None  # in training, or of the plot's measured trees


class Score(Struct):
    reading_id: str
    crops: list[CropChance] = []
    drivers: list[Driver] = []
    crop_model_version: str | None = None
    height_m: float | None = None
    height_low_m: float | None = None
    height_high_m: float | None = None
    height_plot_trees: int | None = None  # other measured trees that calibrated its plot
    height_model_version: str | None = None
    flags: list[Flag] = []
    notes: list[str] = []  # why a part is missing, or where it comes from


class Oversized(Struct):
    """Stands on a topic for a result that Kafka would refuse."""

    error: str


class Origin(Struct, omit_defaults=True, gc=False):
    """Where an event came from: a place in Kafka, or a line of a file."""

    topic: str | None = None
    partition: int | None = None
    offset: int | None = None
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        if self.file is not None:
            return f"{self.file}, line {self.line}"
        return f"{self.topic}, partition {self.partition}, offset {self.offset}"


class DeadLetter(Struct, tag_field="type", tag="dead-letter"):
    """An event that was refused. It may stand in an event log or topic in that event's place."""

    reason: str
    payload_base64: bytes  # msgspec writes bytes as base64
    origin: Origin

    def __post_init__(self) -> None:
        """PostgreSQL refuses NUL, and a dead letter that cannot be stored would block its topic."""
        self.reason = self.reason.replace("\0", "\ufffd")
        origin = self.origin
        if "\0" in f"{origin.topic}{origin.file}":
            raise ValueError("`origin` contains a NUL character")
