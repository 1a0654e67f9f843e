"""The rows of a table that is saved as text."""

import csv
import io
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import charset_normalizer
from charset_normalizer import CharsetMatch

from schemas.errors import FileError
from schemas.layout import HEADER_WITHIN, Header
from schemas.summaries import Row

Finder = Callable[[Sequence[Row]], Header | None]

_BIG5 = "cp950"
_ENCODINGS = ["utf_8", "utf_16", "gb18030", "gb2312", "cp1252", _BIG5]
_CLEAR_LEAD = 0.1  # in how garbled the text looks, from 0 to about 1
_NOT_ASCII = re.compile(r"\w{0,9}[^\x00-\x7f]\w{0,9}")

log = logging.getLogger(__name__)
csv.field_size_limit(2**31 - 1)


def read_text(
    content: bytes, name: str, encoding: str | None, find: Finder
) -> tuple[Header, list[Row], str] | None:
    """The header, all rows and their separator, if there is a header."""
    text = _decode(content, name, encoding, find)
    if (found := _header(text, find)) is None:
        return None
    header, separator = found
    try:
        return header, list(_split(text, separator, strict=True)), separator
    except FileError as error:
        if separator != "\t":
            raise FileError(f"{name}, {error}") from None
        # Most programs write TSV with no quoting, where a quotation mark is just text.
        return header, list(_split(text, separator, quoted=False)), separator


def _decode(content: bytes, name: str, encoding: str | None, find: Finder) -> str:
    possible = list(
        charset_normalizer.from_bytes(
            content,
            cp_isolation=[encoding.lower().removesuffix("-sig")] if encoding else _ENCODINGS,
            threshold=1e9,  # columns of codes and numbers must not be mistaken for garbled text
            preemptive_behaviour=False,
        )
    )
    if not possible:
        raise FileError(f"{name} is not {encoding or 'UTF-8 or GBK'} text: use --encoding")
    chosen = min(possible, key=lambda match: match.encoding != "utf_8")  # no file is that by chance
    if not encoding and not chosen.encoding.startswith("utf"):
        chosen = _by_header(possible, name, find)
    return str(chosen)


def _by_header(possible: list[CharsetMatch], name: str, find: Finder) -> CharsetMatch:
    """Chinese headers name fields in one encoding only. Without them it is a guess."""
    known = [found[0].known if (found := _header(str(each), find)) else 0 for each in possible]
    best = [each for each, count in zip(possible, known, strict=True) if count == max(known)]
    if len(best) == 1 < len(possible) or not max(known):
        return best[0]
    likely = [each for each in best if each.chaos <= best[0].chaos + _CLEAR_LEAD]
    # Little else is valid in GBK's strict core, so that settles a close call.
    if strict := [each for each in best if "gb2312" in each.could_be_from_charset]:
        likely = [each for each in likely if each in strict]
    if len(likely) != 1 or likely[0].encoding == _BIG5:
        choices = " or ".join(f"--encoding {each.encoding} for {_sample(each)}" for each in best)
        raise FileError(f"{name} does not show its encoding: use {choices}")
    said = name, likely[0].encoding, _sample(likely[0])
    log.warning("%s is read as %s, as in %s: if that is wrong, use --encoding", *said)
    return likely[0]


def _sample(match: CharsetMatch) -> str:
    found = _NOT_ASCII.search(str(match))
    return repr(found[0] if found else "")


def _header(text: str, find: Finder) -> tuple[Header, str] | None:
    found = [
        (header, separator)
        for separator in ",\t;|"
        if (header := find(list(islice(_split(text[: 2**22], separator), HEADER_WITHIN))))
    ]
    # `pH;crop` is one cell to a comma, and the fuller split is the right one.
    return max(found, key=lambda each: (each[0].known, len(each[0].columns)), default=None)


def _split(text: str, separator: str, strict: bool = False, quoted: bool = True) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text, newline=None),
        delimiter=separator,
        strict=strict,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    line = 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise FileError(f"line {line}: a quotation mark is out of place ({error})") from None
