"""Users' text, made safe to show."""

import re

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\u202a-\u202e\u2066-\u2069]")


def printable(value: object) -> str:
    """On one line, with nothing in it that a terminal would obey or an SVG file forbids."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(value))


def short(value: object, most: int = 28) -> str:
    text = printable(value)
    return text if len(text) <= most else text[: most - 1] + "…"
