"""This module holds the error that a user can mend, and reports failures."""

import difflib
import errno
import sys
from collections.abc import Callable, Iterable


class InputError(ValueError):
    """The input is bad. Each problem names the file, the column or key, the value and the fix."""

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


def report_failure(error: BaseException) -> int:
    """Say what went wrong, and return the exit status."""
    if isinstance(error, InputError):
        status, lines = 2, [f"error: {problem}" for problem in error.problems]
    elif isinstance(error, KeyboardInterrupt):
        status, lines = 130, ["Interrupted. Run again to go on: finished work is kept."]
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        status, lines = 1, [f"error: {error}. Free some space and run again: finished work is kept."]
    else:
        status, lines = 1, [f"error: {error}"]
    print(*lines, *getattr(error, "__notes__", []), sep="\n", file=sys.stderr)
    return status
