"""Text in a CSV file that a spreadsheet would run as a formula."""

import re

_FORMULA = r"'*[=+\-@＝＋－＠\t\r]"
_RISKY = re.compile(rf"(?![+-][\d.,' ]*([eE][+-]?\d+)?%?\Z|-+\Z){_FORMULA}")
_GUARDED = re.compile(f"'{_FORMULA}")


def guard(cell: str) -> str:
    """With an apostrophe before it, if it is such text. A signed number or a dash is not."""
    return f"'{cell}" if _RISKY.match(cell) else cell


def unguard(cell: str) -> str:
    return cell[1:] if _GUARDED.match(cell) else cell
