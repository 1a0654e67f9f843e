"""The question model that is used until one is trained, and the questions that it learned from.

The questions are model-written and model-labelled. To train it anew, after a change to them or to
the lexicon: `python -m models.questions.starter`.
"""

import zlib
from pathlib import Path

from models.base import Artifact

_SPEC, _WEIGHTS = (Path(__file__).with_name(name) for name in ("spec.json", "weights.safetensors"))


def artifact() -> Artifact:
    return Artifact(_SPEC.read_bytes(), _WEIGHTS.read_bytes())


def version(of: Artifact) -> str:
    return f"starter-{zlib.crc32(of.spec + of.weights):08x}"


def replace(new: Artifact) -> None:
    _SPEC.write_bytes(new.spec + b"\n")
    _WEIGHTS.write_bytes(new.weights)
