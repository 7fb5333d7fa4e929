"""What is cut from sentences, captions and notes: this machine's folders, IDs, rare labels and exact counts."""

import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from analysis.privacy.rounding import SMALL, is_small, rounded
from analysis.privacy.tables import POOLED

SHORTEST_ID = 5  # shorter ones cannot be told from other words and numbers
_WORD = re.compile(r"[\w.:-]*\w")
_NUMBER = r"(?:\d{1,3}(?:,\d{3})+|\d+)"
_RULE = r"(?<!than )(?<!least )(?<!most )(?<!needs )(?<!under )"  # after these, a number is a setting
_COUNT_OF_PEOPLE = re.compile(
    rf"(?<![\w.,≤])(?:{_RULE}{_NUMBER})(?=\**(?: of (?:the |its )?{_NUMBER})?\** "
    r"(?:(?:of the|of its|test|tuning|training|genotyped|unrelated|more|other|[A-Z]{2,4}) )?"
    r"(?:people|persons?|cases?|controls?|carriers?|wom[ae]n|m[ae]n|participants?|individuals?|patients?|samples?|relatives?)\b)"
    rf"|(?<=\bn = ){_NUMBER}"
)
_NOT_PEOPLE = "traits|scores|variants|tables|methods|GWAS"
_NAME_OF_A_COUNT = re.compile(
    r"(n_)?(people|cases|controls|carriers|women|men|participants|patients|flagged|excluded)|people_\w+|tp|fp|fn|tn"
)


def folder_remover(folders: Iterable[Path]) -> Callable[[str], str]:
    """Return a function that cuts these folders off the paths in a text."""
    prefixes = sorted({str(folder) for folder in folders if len(folder.parts) > 1}, key=len, reverse=True)
    pattern = re.compile("|".join(rf"(?<!\w){re.escape(prefix)}(?:[/\\]|\b)" for prefix in prefixes) or "$^")
    return lambda text: pattern.sub("", text)


def count_in_words(people: float) -> str:
    """Return a count of private people as a sentence may give it."""
    return f"{SMALL} or fewer" if is_small(people) else f"{rounded(people):,.0f}"


def with_rounded_counts(text: str) -> str:
    """Round each number that a word such as "people" or "cases" follows."""
    return _COUNT_OF_PEOPLE.sub(lambda number: count_in_words(int(number.group().replace(",", ""))), text)


def counts_people(name: str, template: str) -> bool:
    """Say whether a template's field is named like a count of people. `n` and `count` are, but not in `{n} traits`."""
    if name in ("n", "count"):
        return not re.search(rf"\{{{name}(:[^}}]*)?\}}\** ({_NOT_PEOPLE})\b", template)
    return bool(_NAME_OF_A_COUNT.fullmatch(name))


def without_ids(text: str, ids: Collection[str]) -> str:
    return _WORD.sub(lambda word: "[ID]" if word.group() in ids else word.group(), text) if ids else text


def without_labels(text: str, labels: Iterable[str]) -> str:
    for label in labels:
        if label in text and len(label) > 1 and not label.isdigit():  # a letter or a number names nobody
            text = as_word(label).sub(POOLED, text)
    return text


def as_word(label: str) -> re.Pattern[str]:
    """Return a pattern for the label where no letter or digit adjoins it."""
    return re.compile(rf"(?<![^\W_]){re.escape(label)}(?![^\W_])")
