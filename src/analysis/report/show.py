"""How a notebook shows a sentence, a table or a figure, each by way of the privacy gate."""

import base64
import hashlib
import html
import io
import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from IPython.display import display as display_output

from analysis.privacy.gate import Gate, flattened
from analysis.privacy.rounding import DisclosureError
from analysis.privacy.tables import Columns, Gated
from analysis.report.names import (
    CODE_COLUMNS,
    PROSE_COLUMNS,
    SCORE_COLUMNS,
    USERS_COLUMNS,
    label_name,
    prose,
    score_name,
    value_name,
)
from analysis.report.tables import ROWS_SHOWN, csv_text, table_html, table_script, with_interval, write_csv
from analysis.report.text import NAMES_SHOWN, SentenceFormatter, Trusted, listed, markdown_text
from analysis.runtime.files import atomic, file_name, write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DECLARATIONS = [each.name for each in fields(Columns)]


class _ReadableFormatter(SentenceFormatter):
    """Fills in a sentence, with our own codes in words."""

    def __init__(self, gate: Gate, own_names: Collection[str]) -> None:
        super().__init__(gate.name, gate.statistic)
        self._own_names = own_names

    def get_field(self, field_name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        value, key = super().get_field(field_name, args, kwargs)
        return self._readable(field_name.rpartition(".")[2], value), key

    def _readable(self, field: str, value: Any) -> Any:
        if isinstance(value, Trusted) or field in USERS_COLUMNS:
            return value
        if not isinstance(value, str):
            return [self._readable(field, each) for each in value] if isinstance(value, Iterable) else value
        if field in (*SCORE_COLUMNS, *CODE_COLUMNS):
            return value_name(field, value)
        if field in PROSE_COLUMNS:
            return prose(value, self._own_names)
        return value if value in self._own_names else score_name(value)


class Show:
    """Writes a stage's tables and figures, escapes users' text, and marks its output as fit to share.

    `toy=True` is for made-up numbers, which need no rounding. A private study accepts it only in a lesson's cells.
    Our codes are shown in words, such as LDpred2-auto for `ldpred2_auto`; the study's `own_names` never change.
    """

    def __init__(self, output: Path, gate: Gate, own_names: Collection[str] = ()) -> None:
        self.gate = gate
        self._own_names = own_names
        self._output = output
        self._formatter = _ReadableFormatter(gate, own_names)

    def text(self, template: str, /, *, toy: bool = False, **values: Any) -> None:
        """Show a computed sentence. The template is our Markdown, and the values stay text."""
        if toy:
            sentence = self._formatter.format(template, **values) if values else template
        else:
            sentence = self.gate.sentence(self.words(template, **values) if values else template)
        _publish({"text/markdown": sentence, "text/plain": html.unescape(sentence)}, {"kind": "text"}, toy=toy)

    def each(self, template: str, rows: pd.DataFrame, /, *, empty: str = "", **values: Any) -> None:
        """Show the sentence once for each row, with the row's values, or `empty` if there are none."""
        for row in rows.to_dict("records"):
            self.text(template, **(values | row))
        self._say_if_empty(rows, empty, values)

    def words(self, template: str, /, **values: Any) -> Trusted:
        """Fill in a template as `text` does, and return it to be a value in another."""
        counts = {name: Trusted(count) for name, count in self.gate.counts_in(template, values).items()}
        return Trusted(self._formatter.format(template, **(values | counts)))

    def phrases(self, template: str, rows: pd.DataFrame, /, *, most: int = NAMES_SHOWN, **values: Any) -> Trusted:
        """Return the words for each row as "a, b and c", cut short if there are more than `most`.

        `{interval}` is the row's `estimate` in bold, with `ci_low` and `ci_high`, to the digits that a table gives.
        """

        def phrase(row: dict[Any, Any]) -> str:
            if "{interval}" in template:
                numbers = (self.gate.statistic(row[name]) for name in ("estimate", "ci_low", "ci_high"))
                estimate, space, ends = with_interval(*numbers).partition(" ")
                row["interval"] = Trusted(f"**{estimate or 'not available'}**{space}{ends}")
            return self.words(template, **(values | row))

        return Trusted(listed(map(phrase, rows.to_dict("records")), most))

    def notes(self, notes: Iterable[str]) -> None:
        """Show each text as a note."""
        for note in notes:
            self.text("**Note.** {note}", note=note)

    def count(self, people: float, cohort: str | None = None) -> Trusted:
        """Return a number of people for a sentence, which is exact only for a public cohort."""
        return Trusted(self.gate.count(people, cohort))

    def table(
        self,
        table: pd.DataFrame,
        name: str | None,
        caption: str = "",
        /,
        *,
        display: bool = True,
        folded: bool = False,
        omit: Sequence[str] = (),
        empty: str = "",
        toy: bool = False,
        **values: Any,
    ) -> Gated:
        """Write `tables/NAME.csv`, show its first rows, and return what was published, to draw figures from.

        With no name, the table is on its page alone. Columns to `omit` are left to the file. On the page, a `folded`
        table is closed, under its cell's figure. With no rows there is no file, and `empty` is said instead. The
        keywords of `Columns` declare what the columns are, and any others fill in the caption.
        """
        declared = {key: values.pop(key) for key in _DECLARATIONS if key in values}
        shown = Gated.of(table) if toy else self.gate.table(table, **declared)
        if self._say_if_empty(shown, empty, values):
            return shown
        readable = self.gate.spelled_out(shown)
        file = f"tables/{file_name(name)}.csv" if name else None
        if file:
            write_csv(self._output / file, readable)
            if self.gate.private and not toy and not isinstance(table, Gated):
                write_csv(self._output / "private" / file, flattened(table).drop(columns=declared.get("rests_on", [])))
        caption, own = self._caption(caption, values), self._own_headings(table)
        mark: dict[str, Any] = {"rows": len(readable)} | ({"file": file} if file else {"csv": csv_text(readable)})
        if len(readable) and (file or (display and len(readable) > ROWS_SHOWN)):
            mark["script"] = self._write_whole(readable, name or "table", own)
        if display:
            markup, plain = table_html(readable.drop(columns=list(omit)), caption, own)
            mark |= {"kind": "table"} | ({"folded": True} if folded else {})
            _publish({"text/html": markup, "text/plain": plain}, mark, toy=toy)
        elif file:
            _publish({"text/plain": f"Wrote {file}"}, {"kind": "file", "caption": caption, **mark}, toy=toy)
        return shown

    def figure(
        self,
        draw: Callable[..., Figure] | Figure,
        name: str,
        caption: str,
        /,
        *,
        alt: str,
        data: pd.DataFrame | tuple[pd.DataFrame, ...] = (),
        empty: str = "",
        toy: bool = False,
        **values: Any,
    ) -> None:
        """Write `draw(*data)` to `figures/NAME.png` and `.pdf`, and show it. The data must have passed the gate.

        If it has no rows, `empty` is said instead. A ready figure is taken only from a toy or a public study.
        """
        tables = data if isinstance(data, tuple) else (data,)
        if tables and all(len(table) == 0 for table in tables):
            self._say_if_empty(tables[0], empty, values)
            return
        gated = all(isinstance(table, Gated) for table in tables) and (bool(tables) or not self.gate.private)
        if not (toy or gated):
            raise DisclosureError(
                f"Figure {name!r} must be drawn from tables that have passed the gate: pass a function that draws it, "
                "and as `data` what show.table, gate.table, gate.histogram or gate.points returned."
            )
        tables = tuple(self.gate.drawable(table) if isinstance(table, Gated) else table for table in tables)
        from analysis.report.figures.labels import respell
        from analysis.report.style import save_figure

        def readable() -> Figure:
            figure = draw(*tables) if callable(draw) else draw
            respell(figure, lambda label: label_name(label, self._own_names))
            return figure

        png, pdf = io.BytesIO(), io.BytesIO()
        width, pieces = save_figure(readable, png, pdf)
        stem = f"figures/{file_name(name)}"
        for suffix, content in ((".png", png), (".pdf", pdf)):
            with atomic(self._output / f"{stem}{suffix}") as partial:
                partial.write_bytes(content.getvalue())
        caption, alt = self._caption(caption, values), self._caption(alt, values)
        _publish(
            {"image/png": base64.b64encode(png.getvalue()).decode(), "text/plain": alt},
            {"kind": "figure", "file": stem, "caption": caption, "alt": alt, "pieces": json.dumps(pieces)},
            {"image/png": {"width": width, "alt": alt}},
            toy=toy,
        )
        _publish({"text/markdown": f"*{markdown_text(caption)}*"}, {"kind": "caption"})

    def _own_headings(self, table: pd.DataFrame) -> set[str]:
        """A table that was pivoted on traits, groups or scores has a user's names for headings."""
        pivoted = table.columns.name in (*USERS_COLUMNS, *SCORE_COLUMNS)
        ours = (*USERS_COLUMNS, *SCORE_COLUMNS, *CODE_COLUMNS)
        names = [name for name in map(str, table.columns) if pivoted and score_name(name) == name and name not in ours]
        return {*self._own_names, *names}

    def _write_whole(self, table: pd.DataFrame, name: str, own: Collection[str]) -> str:
        """Write every row for the report. The hash keeps apart the parts that several stages add to one table."""
        script = table_script(table, own)
        place = f"tables/{file_name(name)}-{hashlib.sha256(script.encode()).hexdigest()[:8]}.js"
        write_text(self._output / "report" / place, script)
        return place

    def _say_if_empty(self, table: pd.DataFrame, sentence: str, values: dict[str, Any]) -> bool:
        if len(table) == 0 and sentence:
            self.text(sentence, **values)
        return len(table) == 0

    def _caption(self, template: str, values: dict[str, Any]) -> str:
        words = html.unescape(self.words(template, **values)) if values else template
        return self.gate.sentence(self.gate.name(words))


def _publish(
    data: dict[str, str], mark: dict[str, Any], metadata: dict[str, Any] | None = None, *, toy: bool = False
) -> None:
    display_output(data, raw=True, metadata={"prsbook": mark | ({"toy": True} if toy else {}), **(metadata or {})})
