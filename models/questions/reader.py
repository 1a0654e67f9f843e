"""The second stage: a pretrained transformer, tuned to read both questions of a pair at once.

It is stored whole, with the tokens that it can need, so only training needs a model hub.
"""

import json
import logging
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from models.adam import Adam
from models.gpu import Arrays, at_once, on, within_memory
from models.layers import pad
from models.training import Run, batches, device_of, fit, infer, mixed_precision
from schemas.errors import ModelError

_MAX_TOKENS = 128  # of a pair
_TOKENS_TO_READ = 800_000  # in training on a CPU, which bounds its time whatever the pairs
_PASSES, _STAGES, _RATE = 3, 20, 1e-4
_ALWAYS_KEPT = re.compile(r"(▁|##)?([\u4e00-\u9fff]+|[!-~]{0,2}|\d+)")

log = logging.getLogger(__name__)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

Texts = tuple[str, str]


class Reader(nn.Module):
    rows: Tensor  # by token number, its row of the embeddings
    packed_tokenizer: Tensor

    def __init__(self, transformer: Any, rows: Tensor, packed_tokenizer: Tensor) -> None:
        super().__init__()
        self.transformer = transformer
        self.marks = nn.Embedding(5, transformer.get_input_embeddings().embedding_dim)
        self.decide = nn.Linear(transformer.config.hidden_size, 1)
        nn.init.zeros_(self.marks.weight)
        self.register_buffer("rows", rows)
        self.register_buffer("packed_tokenizer", packed_tokenizer)
        self._tokenizer = Tokenizer.from_buffer(zlib.decompress(packed_tokenizer.numpy().tobytes()))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)

    @classmethod
    def pretrained(cls, source: str, texts: list[str]) -> Self | None:
        """From a folder or a model hub. None if the hub cannot be reached."""
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
            transformer = transformers.AutoModel.from_pretrained(
                source, use_safetensors=True, trust_remote_code=False, dtype=torch.float32
            )
        except Exception as error:  # the hub's client and the file formats each have their own
            problem = str(error).strip().split("\n")[0]
            if Path(source).is_dir():
                raise ModelError(f"{source} holds no usable encoder: {problem}") from error
            log.warning(
                "%s cannot be fetched, so this model has no second stage. Name a folder that has "
                "it in AGRISTREAM_QUESTION_ENCODER. (%s)",
                *(source, problem),
            )
            return None
        tokens = {n for token, n in tokenizer.get_vocab().items() if _ALWAYS_KEPT.fullmatch(token)}
        tokens.update(tokenizer.all_special_ids, *tokenizer(texts)["input_ids"])
        kept = torch.tensor(sorted(tokens))
        rows = torch.full((len(tokenizer),), sorted(tokens).index(tokenizer.unk_token_id or 0))
        rows[kept] = torch.arange(len(kept))
        vectors = transformer.get_input_embeddings().weight[kept]
        transformer.set_input_embeddings(nn.Embedding.from_pretrained(vectors.detach()))
        transformer.config.vocab_size, transformer.config.name_or_path = len(kept), ""
        packed = bytearray(zlib.compress(tokenizer.backend_tokenizer.to_str().encode(), 1))
        return cls(transformer, rows, torch.frombuffer(packed, dtype=torch.uint8))

    @classmethod
    def shaped(cls, config: dict[str, Any], weights: dict[str, Tensor]) -> Self:
        """Ready to take the `weights` that one with this `config` saved."""
        transformer = transformers.AutoModel.from_config(
            transformers.AutoConfig.for_model(**config)
        )
        return cls(transformer, weights["rows"], weights["packed_tokenizer"])

    def config(self) -> dict[str, Any]:
        return dict(json.loads(self.transformer.config.to_json_string()))

    def forward(self, tokens: Tensor, sides: Tensor) -> Tensor:
        """`sides` is 0 for padding, 1 for a special token, and 2 or 3 in the questions."""
        across = sides.unsqueeze(2) + sides.unsqueeze(1) == 5
        shared = ((tokens.unsqueeze(2) == tokens.unsqueeze(1)) & across).any(2)
        # These two are new, and ten times the size makes them learn at ten times the rate.
        marks = 10 * self.marks((sides - 1).clamp(min=0) + 2 * shared)
        read = self.transformer.get_input_embeddings()(self.rows[tokens]) + marks
        states = self.transformer(inputs_embeds=read, attention_mask=sides > 0).last_hidden_state
        real = (sides > 0).unsqueeze(2)
        odds: Tensor = 10 * self.decide((states * real).sum(1) / real.sum(1) / 3)
        return odds.squeeze(1).float()

    def log_odds(self, pairs: Sequence[Texts]) -> NDArray[np.float32]:
        """The same whichever question comes first."""
        device = device_of(self)
        encoded = self._tokenizer.encode_batch([(min(pair), max(pair)) for pair in pairs])
        parts = batches(np.array([len(each) for each in encoded]), at_once(64, device))
        return infer(
            lambda rows: self(*on(device, _arrays([encoded[n] for n in rows]))),
            parts,
            through=within_memory,
        )

    def learn(
        self, pairs: Sequence[Texts], same: Sequence[int], rng: np.random.Generator, run: Run
    ) -> None:
        both_ways = self._tokenizer.encode_batch([*pairs, *(pair[::-1] for pair in pairs)])
        lengths = np.array([len(each) for each in both_ways[: len(pairs)]])
        steps = [
            rows + len(pairs) * rng.integers(2, size=len(rows))
            for _ in range(_PASSES)
            for rows in batches(lengths, 32, rng)
        ]
        most = at_once(_TOKENS_TO_READ, run.device) / lengths.mean() / 32
        stages = iter(np.array_split(np.arange(min(len(steps), int(most))), _STAGES))
        labels = np.array([*same, *same], dtype=np.float32)

        def loss(tokens: Tensor, sides: Tensor, wanted: Tensor) -> Tensor:
            with mixed_precision(run.device):
                odds = self(tokens, sides)
            return functional.binary_cross_entropy_with_logits(odds, wanted)

        fit(
            self,
            [Adam(self, decay=0.01)],
            lambda: [steps[step] for step in next(stages)],
            loss,
            None,
            arrays=lambda rows: [*_arrays([both_ways[n] for n in rows]), labels[rows]],
            rates=[_RATE * min((n + 1) / 3, (_STAGES - n) / (_STAGES - 2)) for n in range(_STAGES)],
            run=run,
        )


def _arrays(encoded: Sequence[Any]) -> Arrays:
    sides = [[1 if side is None else side + 2 for side in each.sequence_ids] for each in encoded]
    return pad([each.ids for each in encoded]), pad(sides)
