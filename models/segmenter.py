"""jieba, for the catalogue's words and the questions' terms."""

import warnings
from typing import IO, Any


def segmenter(dictionary: IO[bytes] | None = None) -> Any:
    """With this dictionary of `word count` lines, or with jieba's own."""
    with warnings.catch_warnings(action="ignore"):  # its source has outdated escapes
        import jieba

    # Left to itself, jieba would load its dictionary from a file in the shared temporary folder.
    tokenizer = jieba.Tokenizer()
    tokenizer.FREQ, tokenizer.total = tokenizer.gen_pfdict(dictionary or tokenizer.get_dict_file())
    tokenizer.initialized = True
    return tokenizer
