"""The error that a user can mend."""

import difflib
from collections.abc import Callable, Iterable


class InputError(ValueError):
    """Bad input. Each problem names the file, the column or key, the value and the fix."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


def suggestion(word: object, choices: Iterable[object]) -> str:
    """Return a sentence that names the choice nearest to a misspelt word, or else lists them all."""
    names = {str(choice).lower(): str(choice) for choice in choices}
    if close := difflib.get_close_matches(str(word).lower(), names, n=1, cutoff=0.55):
        return f"Did you mean {names[close[0]]!r}?"
    return f"Choose from: {', '.join(names.values())}." if names else "There is none to choose from."


def problems_of(checks: Iterable[Callable[[], object]]) -> list[str]:
    """Run every check, so that all the problems are listed at once."""
    problems: list[str] = []
    for check in checks:
        try:
            check()
        except InputError as error:
            problems += error.problems
    return list(dict.fromkeys(problems))
