"""The error for a misspelt option."""

import functools
import inspect
from annotationlib import Format
from typing import Any, Literal, get_args, get_origin

from analysis.runtime.errors import InputError, suggestion


def naming_misspelt_options(function: Any) -> Any:
    """Wrap a function so that an unknown keyword, or an unknown choice, is an error that names the nearest one."""
    if not inspect.isfunction(function):
        return function
    options = inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
    if any(each.kind is each.VAR_KEYWORD for each in options.values()):  # it checks its own
        return function

    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        for name, value in keywords.items():
            if name not in options:
                raise TypeError(f"{function.__name__}() has no option {name!r}. {suggestion(name, options)}")
            if get_origin(kind := options[name].annotation) is Literal and value not in get_args(kind):
                raise InputError(
                    f"{function.__name__}(): {name} cannot be {value!r}. {suggestion(value, get_args(kind))}"
                )
        return function(*arguments, **keywords)

    return checked
