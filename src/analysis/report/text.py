"""This module makes users' text inert for each place where it is written."""

import re
import string
from collections.abc import Callable, Iterable
from typing import Any

_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>&#$|~!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|^[-+]")
_FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
NAMES_SHOWN = 12


class Trusted(str):
    """This is Markdown that the project wrote itself."""


def markdown_text(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(lambda match: f"&#{ord(match.group())};", " ".join(text.split("\n")))


def spreadsheet_text(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe leads it."""
    return f"'{text}" if _FORMULA_START.match(text) else text


def from_spreadsheet_text(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA_START.match(text[1:]) else text


def listed(names: Iterable[object], most: int = NAMES_SHOWN) -> str:
    """Write the names as `a, b and c`, and cut a long list short."""
    words = [str(name) for name in names]
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]])) or "none"


class SentenceFormatter(string.Formatter):
    """It formats as `str.format` does, but cleans and escapes values, spells out lists and names missing numbers."""

    def __init__(self, clean: Callable[[str], str], statistic: Callable[[float], float] = float) -> None:
        self._clean, self._statistic = clean, statistic

    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, Trusted):
            return value
        if isinstance(value, Iterable) and not isinstance(value, str):
            value = listed(value)
        if value is None or str(value) in ("nan", "<NA>"):
            return "not available"
        if isinstance(value, float):
            value = self._statistic(value)
            format_spec = re.sub(r"^\+?(?=,?\.\d)", r"\g<0>z", format_spec)  # no "-0.00"
        return markdown_text(self._clean(format(value, format_spec)))
