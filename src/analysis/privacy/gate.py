"""The gate of one study: it knows whose data is private, and makes tables, bins and text fit to share."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import is_float, is_integer

from analysis.privacy import bins, text
from analysis.privacy.rounding import SMALL, SMALL_TEXT, digits_for, is_small, rounded, significant, to_decimals
from analysis.privacy.tables import POOLED, Columns, Gated, rounded_rows

_MOST_POINTS = 6000
_EVERY_COHORT = (None,)


class Gate:
    """Rounds the counts of private people, withholds what rests on few of them, and cuts IDs and paths from text.

    `people` loads a table of `cohort`, `id` and `ancestry`, and `named` is the text of the study file, whose words are
    no secret. What is about a public cohort passes unchanged.
    """

    def __init__(
        self,
        *,
        private: bool = True,
        public_cohorts: Collection[str] = (),
        folders: Collection[Path] = (),
        people: Callable[[], pd.DataFrame | None] = lambda: None,
        named: str = "",
    ) -> None:
        self.private = private
        self._public = list(public_cohorts)
        self._load_people, self._named = people, named
        self._without_folders = text.folder_remover(folders)

    def _covers(self, cohorts: str | Iterable[str | None] | None) -> bool:
        cohorts = [cohorts] if cohorts is None or isinstance(cohorts, str) else cohorts
        return self.private and any(cohort not in self._public for cohort in cohorts)

    def _private_rows(self, table: pd.DataFrame) -> np.ndarray:
        public = table.reindex(columns=["cohort"])["cohort"].isin(self._public)
        if "compared_with" in table:
            public &= table["compared_with"].isin(self._public)
        return self.private & ~public.to_numpy()

    @cached_property
    def _secrets(self) -> tuple[frozenset[str], list[str]]:
        """The IDs of private people, and the ancestry labels that no cohort has more than a few of."""
        people = self._load_people() if self.private else None
        if people is None:
            return frozenset(), []
        private = self._private_rows(people)
        ids, rare = people.loc[private, "id"].astype(str), []
        if "ancestry" in people:
            most = people.value_counts(["ancestry", "cohort"]).groupby("ancestry", observed=True).max()
            known = set(people.loc[~private, "ancestry"])
            rare = [str(each) for each in most.index[is_small(most)] if each not in known]
            rare = [label for label in rare if not text.as_word(label).search(self._named)]
        return frozenset(ids[ids.str.len() >= text.SHORTEST_ID].tolist()), sorted(rare, key=len, reverse=True)

    def forget_people(self) -> None:
        """Load the people again when they are next needed, since their table has changed."""
        self.__dict__.pop("_secrets", None)

    def name(self, words: str, *, labels: bool = True) -> str:
        """Return the text without this machine's folders, private people's IDs or, unless told, their rare labels."""
        ids, rare = self._secrets
        return text.without_labels(text.without_ids(self._without_folders(words), ids), rare if labels else ())

    def sentence(self, words: str) -> str:
        """Return the sentence with its counts of people rounded."""
        return text.with_rounded_counts(words) if self.private else words

    def counts_in(self, template: str, values: Mapping[str, Any]) -> dict[str, str]:
        """Return in words each whole number that is named like a count of people, unless `cohort` is public."""
        cohort = values.get("cohort")
        if not self._covers(cohort if isinstance(cohort, str) else None):
            return {}
        whole = {
            name: value for name, value in values.items() if is_integer(value) or is_float(value) and value % 1 == 0
        }
        return {name: text.count_in_words(value) for name, value in whole.items() if text.counts_people(name, template)}

    def statistic(self, value: float) -> float:
        """Return a number for a sentence, with no more digits than a table would give."""
        return significant(value).item() if self.private else value

    def count(self, people: float, cohort: str | None = None) -> str:
        """Return a count of people in words."""
        return text.count_in_words(people) if self._covers(cohort) else f"{people:,.0f}"

    def people(self, people: float, cohorts: str | Iterable[str | None] = _EVERY_COHORT) -> float:
        """Return a count as a number, rounded if it includes anyone from a private one of these cohorts."""
        return rounded(people).item() if self._covers(cohorts) else people

    def table(self, table: pd.DataFrame, **declared: Any) -> Gated:
        """Return the table as it may be published. The keywords are those of `Columns`."""
        columns, flat = Columns(**declared), flattened(table)
        counts, private = columns.counts_in(flat), self._private_rows(flat)
        again = flat.passed if isinstance(flat, Gated) else ()
        result = pd.DataFrame(flat)
        if private.any():
            passed = rounded_rows(flat[private], columns, again=again)
            spared = columns.categories_in(flat) if counts else []  # those that are rare are pooled already
            passed = self._cleaned(passed, lambda name, cell: self.sentence(self.name(cell, labels=name not in spared)))
            result = pd.concat([result[~private], passed]).sort_index() if not private.all() else passed
        result = self._cleaned(result, lambda name, cell: self._without_folders(cell))
        result = result.drop(columns=[*flat.columns.difference(table.columns), *columns.rests_on], errors="ignore")
        result = result.rename(
            columns=lambda name: self.name(name) if isinstance(name, str) and private.any() else name
        )
        return Gated.of(result.set_axis(table.index[result.index]), counts)

    def drawable(self, table: Gated) -> Gated:
        """Return a gated table for a figure. A column of floats that was added since is rounded and withheld too."""
        added = table.select_dtypes("floating").columns.difference(
            [*table.passed, *Columns().keys_in(table)], sort=False
        )
        if not self.private or added.empty:
            return table
        private, counts = self._private_rows(table), table[Columns().counts_in(table)].astype(float)
        few = private & is_small(counts).any(axis=1)
        table = table.copy()
        for name in added.difference(counts.columns):
            values = table[name].to_numpy(float, na_value=np.nan)
            table[name] = np.where(few, np.nan, np.where(private, significant(values), values))
        return table

    @staticmethod
    def _cleaned(table: pd.DataFrame, clean: Callable[[str, str], str]) -> pd.DataFrame:
        table = table.copy(deep=False)
        for name in table.select_dtypes(include=["object", "string", "category"]):
            column = table[name]
            if column.dtype == object:
                column = column.map(lambda cell: ", ".join(map(str, cell)) if pd.api.types.is_list_like(cell) else cell)
            cleaned = {cell: clean(name, cell) for cell in column.unique() if isinstance(cell, str)}
            changed = {cell: new for cell, new in cleaned.items() if new != cell}
            table[name] = column.astype(object).replace(changed) if changed else column
        return table

    def spelled_out(self, table: Gated) -> pd.DataFrame:
        """Return a gated table for its readers, with "≤20" for each small count."""
        flat = flattened(table)
        private, result = self._private_rows(flat), pd.DataFrame(flat).copy(deep=False)
        for name in table.counts.intersection(flat.columns):
            if (small := private & is_small(flat[name].astype(float))).any():
                result[name] = flat[name].astype("Int64").astype(object).mask(small, SMALL_TEXT)
        return result

    @staticmethod
    def read_back(table: pd.DataFrame) -> Gated:
        """Return a table that was published, as `table` first returned it."""
        counts = [name for name in table if (table[name].astype(str) == SMALL_TEXT).any()]
        numbers = {name: pd.to_numeric(table[name].astype(object).replace(SMALL_TEXT, SMALL)) for name in counts}
        return Gated.of(table.assign(**numbers), counts)

    def pooled(self, categories: pd.Series, cohort: str | None = None) -> pd.Series:
        """Return each person's category, with those that few people hold pooled under one name."""
        rare = is_small(categories.map(categories.value_counts()).astype(float))
        return categories.astype(object).mask(rare, POOLED) if self._covers(cohort) and rare.any() else categories

    def bins(self, *counts: ArrayLike, cohort: str | None = None) -> np.ndarray:
        """Return the merged bin of each ordered bin, given the count of each kind of people in it."""
        return bins.merged_bins(*counts) if self._covers(cohort) else np.arange(len(np.asarray(counts[0])))

    def histogram(
        self, people: pd.DataFrame, value: str, by: Sequence[str] = (), *, bars: int = 40, cohort: str | None = None
    ) -> Gated:
        """Return the density of a column within each group: `left`, `right`, `people` and `density`."""

        def of(group: pd.DataFrame, private: bool) -> pd.DataFrame:
            return bins.histogram(group[value].to_numpy(float, na_value=np.nan), bars, private=private)

        return Gated.of(self._by_group(people, by, cohort, of), ["people"])

    def points(
        self, people: pd.DataFrame, x: str, y: str, by: Sequence[str] = (), *, cohort: str | None = None
    ) -> Gated:
        """Return the points of a scatter plot: single people if they are public, and else the means of neighbours."""
        people = people.dropna(subset=[x, y])
        spread, share = people[[x, y]].std().replace(0, 1).to_numpy(), min(1, _MOST_POINTS / max(1, len(people)))

        def of(group: pd.DataFrame, private: bool) -> pd.DataFrame:
            if not private:
                return group[[x, y]].sample(int(np.ceil(share * len(group))), random_state=0)
            return pd.DataFrame(
                bins.neighbourhood_means(group[[x, y]].to_numpy(float), spread, len(people)), None, [x, y]
            )

        return Gated.of(self._by_group(people, by, cohort, of))

    @property
    def point(self) -> str:
        """What a point of `points` stands for, in words."""
        return f"the mean of more than {SMALL} neighbours, unless its cohort is public" if self.private else "a person"

    def _by_group(
        self,
        people: pd.DataFrame,
        by: Sequence[str],
        cohort: str | None,
        summary: Callable[[pd.DataFrame, bool], pd.DataFrame],
    ) -> pd.DataFrame:
        parts = []
        for labels, group in people.groupby(list(by), sort=False, observed=True) if by else [((), people)]:
            private = self._covers(group["cohort"].unique() if "cohort" in group else cohort)
            parts.append(summary(group, private).assign(**dict(zip(by, labels, strict=True))))
        parts = [part for part in parts if len(part)] or [summary(people[:0], True).assign(**dict.fromkeys(by, ""))]
        table = pd.concat(parts, ignore_index=True)
        return table[[*by, *table.columns.drop(list(by))]]

    def variants(
        self,
        table: pd.DataFrame,
        cohorts: str | Iterable[str | None] = _EVERY_COHORT,
        *,
        people: Sequence[str] = ("n",),
        frequency: str | None = None,
        p_values: Sequence[str] = ("p", "p_value"),
    ) -> Gated:
        """Return statistics with a row for each variant, such as a GWAS of these cohorts, as they may be published.

        The first of `people` is the number among whom the `frequency` was counted. A variant is left out unless it has
        so many copies of each allele that more than 20 people must carry them.
        """
        if not self._covers(cohorts):
            return Gated.of(table)
        counts = [name for name in people if name in table]
        changed = {name: rounded(table[name].astype(float)) for name in counts}
        for name in table.select_dtypes("floating").columns.difference(counts):
            changed[name] = significant(table[name].astype(float), 2 if name in p_values else 4)
        common = np.full(len(table), True)
        if frequency and counts:
            share, n = (table[name].to_numpy(float, na_value=np.nan) for name in (frequency, counts[0]))
            changed[frequency] = to_decimals(share, digits_for(n) - 1)
            common = ~(np.minimum(share, 1 - share) * n <= SMALL)
        return Gated.of(table.assign(**changed)[common], counts)


def flattened(table: pd.DataFrame) -> pd.DataFrame:
    """Turn a named or text index into columns, and drop row numbers."""
    labelled = any(table.index.names) or not pd.api.types.is_integer_dtype(table.index)
    repeated = any(name in table.columns for name in table.index.names)
    return table.reset_index(drop=repeated or not labelled or table.empty)
