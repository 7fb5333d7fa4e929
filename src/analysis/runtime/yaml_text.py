"""YAML is read with its scalars left as text: PyYAML would turn `042` into 34, so pydantic does the typing."""

from collections.abc import Sequence
from typing import Any

import yaml

from analysis.runtime.errors import InputError

MAX_BYTES = 5_000_000
MAX_DEPTH = 20
MAX_VALUES = 500_000  # after aliases are expanded
_NULLS = {"", "~", "null", "Null", "NULL"}
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def parse_yaml(content: bytes | str, source: str) -> Any:
    try:
        depth = 0
        for event in yaml.parse(content, _Loader):  # composing recurses, so the depth is checked first
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise InputError(f"{source}: nested more than {MAX_DEPTH} levels deep.")
        root = yaml.compose(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{source}, line {line}: not valid YAML ({error.problem}). "
            "Indent with spaces, and put quotes around text that holds { } [ ] : or #."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{source}: not readable as text. Save it as UTF-8.") from None
    return None if root is None else _Converter(source).convert(root, 0)


class _Converter:
    def __init__(self, source: str) -> None:
        self.source = source
        self.values = 0

    def convert(self, node: yaml.Node, depth: int) -> Any:
        self.values += 1
        if self.values > MAX_VALUES or depth > MAX_DEPTH:
            raise InputError(f"{self.source}: its aliases expand past {MAX_VALUES:,} values or {MAX_DEPTH} levels.")
        if isinstance(node, yaml.ScalarNode):
            return None if not node.style and node.value in _NULLS else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, depth + 1) for item in node.value]
        mapping: dict[str, Any] = {}
        for key, value in node.value:
            where = f"{self.source}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{where}: a key must be a plain name.")
            if key.value in mapping:
                raise InputError(f"{where}: the key {key.value!r} appears twice. Keep one.")
            mapping[key.value] = self.convert(value, depth + 1)
        merged = mapping.pop("<<", [])
        for inherited in merged if isinstance(merged, list) else [merged]:
            if not isinstance(inherited, dict):
                raise InputError(f"{self.source}, line {node.start_mark.line + 1}: `<<` takes the alias of a mapping.")
            mapping = inherited | mapping
        return mapping


def set_value(raw: dict[str, Any], path: Sequence[str], value: Any, source: str) -> None:
    """Put a value at this path of keys and list positions, and make the sections that it lacks."""
    place: Any = raw
    for depth, part in enumerate(path, 1):
        index: Any = part
        if isinstance(place, list) and part.isdigit() and int(part) < len(place):
            index = int(part)
        elif not isinstance(place, dict):
            raise InputError(f"{source}: {'.'.join(path[: depth - 1])} has no part named {part!r}.")
        if depth == len(path):
            place[index] = value
        elif isinstance(place, dict) and place.get(index) is None:
            place[index] = {}
        place = place[index]


def merged(under: Any, over: Any) -> Any:
    """Lay one document over another, section by section."""
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: merged(under.get(key), value) for key, value in over.items()}
