"""This module reads a notebook's parameters cell, writes a study's values into it, and checks it when run by hand."""

import ast
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from analysis.runtime.errors import InputError


class Parameter(NamedTuple):
    annotation: Any
    default: Any
    comment: str


def read_parameters(source: str, types: Mapping[str, Any]) -> dict[str, Parameter]:
    """Read the cell with `ast`, because papermill's own inspection garbles annotated cells."""
    lines, found = source.splitlines(), {}
    for statement in ast.parse(source).body:
        name, annotation, default = _assignment(statement, types)
        own = lines[statement.lineno - 1 : statement.end_lineno]
        comments = [line.partition("  # ")[2] for line in own if "  # " in line]
        above = lines[statement.lineno - 2] if statement.lineno > 1 else ""
        comment = " ".join(comments) or (above.removeprefix("# ") if above.startswith("#") else "")
        found[name] = Parameter(annotation, default, comment)
    return found


def _assignment(statement: ast.stmt, types: Mapping[str, Any]) -> tuple[str, Any, Any]:
    match statement:
        case ast.AnnAssign(target=ast.Name(id=name), annotation=annotation, value=ast.expr() as value):
            return name, eval(ast.unparse(annotation), dict(types)), _constant(value)
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            default = _constant(value)
            return name, _type_of(default), default
    raise ValueError(f"line {statement.lineno}")


def _constant(value: ast.expr) -> Any:
    """Evaluate a literal, or arithmetic on literals such as `0.05 / 3`."""
    if any(isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Lambda) for node in ast.walk(value)):
        raise ValueError(f"line {value.lineno} holds `{ast.unparse(value)}`")
    return eval(ast.unparse(value), {})


def with_values(source: str, values: dict[str, Any]) -> str:
    """Return a parameters cell with these values written over its own, so that each is set in one place."""
    lines = source.encode().split(b"\n")  # ast counts columns in bytes
    for statement in reversed(ast.parse(source).body):
        match statement:
            case (
                ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as old)
                | ast.Assign(targets=[ast.Name(id=name)], value=old)
            ) if name in values:
                first, last = old.lineno - 1, (old.end_lineno or old.lineno) - 1
                line = lines[first][: old.col_offset] + repr(values[name]).encode() + lines[last][old.end_col_offset :]
                lines[first : last + 1] = [line + b"  # set by the study file"]
    return b"\n".join(lines).decode()


def _type_of(default: Any) -> Any:
    if isinstance(default, list) and default:
        return list[_type_of(default[0])]  # type: ignore[misc]
    return Any if default is None else type(default)


def check_parameters(variables: Mapping[str, Any], types: Mapping[str, Any]) -> None:
    """Check a notebook's variables against the types with which its parameters cell declares them."""
    problems = []
    for name, annotation in types.items():
        try:
            TypeAdapter(annotation).validate_python(variables[name], strict=True)
        except ValidationError as error:
            problems.append(f"{name} = {variables[name]!r:.60}: {error.errors()[0]['msg']}.")
    if problems:
        raise InputError(*problems)


@dataclass
class _ParameterCheck(ast.NodeTransformer):
    """Adds a check to a cell, after the last line on which it sets a parameter."""

    names: Collection[str]
    variables: dict[str, Any]
    # Python keeps the annotations of a kernel's last statement alone, so they are taken from the cells' source.
    declared: dict[str, str] = field(default_factory=dict)

    def visit(self, node: ast.AST) -> ast.AST:
        body = getattr(node, "body", [])
        found: dict[str, int] = {}
        for at, statement in enumerate(body):
            match statement:
                case ast.AnnAssign(target=ast.Name(id=name), annotation=annotation) if name in self.names:
                    found[name], self.declared[name] = at, ast.unparse(annotation)
                case ast.Assign(targets=[ast.Name(id=name)]) if name in self.names:
                    found[name] = at
        if found:
            body.insert(max(found.values()) + 1, ast.parse(f"_check_parameters({list(found)})").body[0])
        return node

    def check(self, names: Collection[str]) -> None:
        known = [name for name in names if name in self.declared and name in self.variables]
        check_parameters(self.variables, {name: eval(self.declared[name], self.variables) for name in known})


def watch_parameters(names: Collection[str]) -> None:
    """Check the parameters now, and again whenever a cell sets one."""
    from IPython.core.getipython import get_ipython

    if shell := get_ipython():
        watcher = _ParameterCheck(names, shell.user_ns)
        for cell in shell.user_ns["_ih"]:  # the cells run so far
            with suppress(SyntaxError):
                watcher.visit(ast.parse(cell))
        shell.user_ns["_check_parameters"] = watcher.check
        others = [each for each in shell.ast_transformers if not isinstance(each, _ParameterCheck)]
        shell.ast_transformers = [*others, watcher]
        watcher.check(names)
