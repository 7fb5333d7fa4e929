"""Validates settings, and rewords each error to name the key, the value and the nearest valid name."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from analysis.runtime.errors import suggestion


def validate[Model: BaseModel](
    model: type[Model], raw: dict[str, Any], base: Path
) -> tuple[Model | None, list[tuple[str, str]]]:
    """Return the settings and their mistakes. Wrong keys are set aside, so that the rest can still be checked."""
    try:
        return model.model_validate(raw, context={"base": base}), []
    except ValidationError as error:
        mistakes = describe(error, model)
        for detail in error.errors():
            _set_aside(raw, detail["loc"])
    try:
        return model.model_validate(raw, context={"base": base}), mistakes
    except ValidationError:
        return None, mistakes


def _set_aside(place: Any, location: tuple[int | str, ...]) -> None:
    for holder, key in list(_along(place, location))[-1:]:
        if isinstance(holder, dict) and key == location[-1]:
            del holder[key]


def _along(place: Any, location: tuple[int | str, ...]) -> Iterator[tuple[Any, int | str]]:
    for key in location:
        held = key in place if isinstance(place, dict) else isinstance(place, list) and isinstance(key, int)
        if not held:
            return
        yield place, key
        place = place[key]


def describe(error: ValidationError, model: type[BaseModel], prefix: tuple[str, ...] = ()) -> list[tuple[str, str]]:
    """Return each problem as its dotted key and a message."""
    problems: dict[str, str] = {}
    for detail in error.errors(include_url=False):
        location, given = detail["loc"], detail["input"]
        if detail["type"] == "extra_forbidden":
            message = f"unknown key. {suggestion(location[-1], _keys_at(model, location[:-1]))}"
        elif detail["type"] == "missing":
            message = "this key is required."
        elif detail["type"] in ("model_type", "dict_type"):
            message = f"expected keys and values, got {given!r:.60}."
        else:
            message = detail["msg"].removeprefix("Value error, ").rstrip(".")
            message += "." if isinstance(given, dict) else f" (got {given!r:.60})."
        # pydantic adds the members of a union to the location, as in `list[str]`.
        key = ".".join(str(part) for part in (*prefix, *location) if "[" not in str(part))
        problems.setdefault(key, message)
    return list(problems.items())


def _keys_at(model: type[BaseModel], location: tuple[int | str, ...]) -> list[str]:
    for part in location:
        if field := model.model_fields.get(str(part)):
            model = next(_models_in(field.annotation), model)
    return [field.alias or name for name, field in model.model_fields.items()]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
