"""The error for a misspelt option."""

import functools
import inspect
from typing import Any

from analysis.runtime.errors import suggestion


def naming_misspelt_options(function: Any) -> Any:
    """Wrap a function so that an unknown keyword is an error that names the nearest of its options."""
    if not inspect.isfunction(function):
        return function
    options = inspect.signature(function).parameters
    if any(each.kind is each.VAR_KEYWORD for each in options.values()):  # it checks its own
        return function

    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        for name in keywords.keys() - options.keys():
            raise TypeError(f"{function.__name__}() has no option {name!r}. {suggestion(name, options)}")
        return function(*arguments, **keywords)

    return checked
