"""The people of one cohort with their scores for one trait: what every evaluation starts from."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from analysis.genetics.ancestry.columns import UNASSIGNED, pc_columns
from analysis.genetics.covariates import covariate_columns, own_covariates
from analysis.runtime.errors import InputError, suggestion
from analysis.runtime.settings import Kind
from analysis.stats.regression import residualise

EVERYONE = "all"
MOST_LACK_IT = "most people lack it"
SAMPLING_WEIGHT = "sampling_weight"
_NOTHING_LEFT = 1e-5  # of a score's SD: what rounding leaves of one that the covariates determine

Prevalence = float | Mapping[str, float] | None


def prevalence_in(prevalence: Prevalence, group: str) -> float | None:
    """Return the prevalence that is stated for a group: its own, or else the one for everyone."""
    return prevalence.get(group, prevalence.get(EVERYONE)) if isinstance(prevalence, Mapping) else prevalence


def score_label(discovery: str, score: str) -> str:
    return score if discovery == EVERYONE else f"{discovery}/{score}"


def with_distinct_names(table: pd.DataFrame, samples: Iterable[Sample], shared: Collection[str]) -> pd.DataFrame:
    """Add the trait to each `score` that is imported under a name that another trait uses too.

    Two traits' published_01 are two scores. A fitted method, or a name in `shared`, is one across traits.
    """
    origins = {(each.trait, name): origin for each in samples for name, origin in each.scores["origin"].items()}
    traits = Counter(name for _, name in origins)
    renamed = {
        (trait, name): f"{name} ({trait})"
        for (trait, name), origin in origins.items()
        if origin not in ("fitted", "ensemble") and traits[name] > 1 and name not in shared
    }
    return table.assign(score=[renamed.get(key, key[1]) for key in zip(table["trait"], table["score"], strict=True)])


def mostly_lacking(people: pd.Series) -> pd.Series:
    """Given how many people have each score, mark those that under half as many have as the commonest."""
    return 2 * people < people.max()


def ancestry_covariates(people: pd.DataFrame, pcs: int) -> pd.DataFrame:
    """Return what is adjusted for as ancestry: the PCs, or indicators of the labels where there are no PCs.

    The study's own covariates go wherever these do, so they follow.
    """
    columns = pc_columns(people, pcs)
    terms = (
        people[columns]
        if columns
        else pd.get_dummies(people["ancestry"], prefix="ancestry", drop_first=True, dtype=float)
    )
    return pd.concat([terms, own_covariates(people)], axis=1)


def demographics(people: pd.DataFrame) -> pd.DataFrame:
    """Return age and sex, where they are known and vary."""
    return people[[name for name in ("age", "sex") if name in people and people[name].nunique() > 1]]


@dataclass(frozen=True)
class Sample:
    """`people`, `z` and `raw` share their row index; `z` and `raw` have a column for each row of `scores`.

    A column's label is the score's name, or `DISCOVERY/SCORE` for a discovery set other than `all`. Scores that
    were made from this cohort's people are already left out, and a refit without those people stands in for them.
    """

    trait: str
    cohort: str
    role: str
    kind: Kind
    prevalence: Prevalence
    people: pd.DataFrame  # the `people` and `phenotypes` columns; y is NaN where the outcome is unknown
    z: pd.DataFrame
    raw: pd.DataFrame
    scores: pd.DataFrame  # by label: score, discovery, origin, comparator, publication, date, stored_as
    other_covariates: tuple[str, ...] = ("age", "sex")  # the columns of `people` that models hold beside ancestry

    @property
    def y(self) -> np.ndarray:
        return self.people["y"].to_numpy(float)

    @property
    def keys(self) -> dict[str, str]:
        return {"trait": self.trait, "cohort": self.cohort}

    @property
    def weights(self) -> np.ndarray:
        """Each person's sampling weight, with which the sample stands for its population."""
        return self.people[SAMPLING_WEIGHT].to_numpy() if SAMPLING_WEIGHT in self.people else np.ones(len(self.people))

    @property
    def ancestry(self) -> pd.Series:
        return self.people["ancestry"]

    @property
    def stand_ins(self) -> pd.Index:
        """The labels under which a refit without this cohort's people stands in for the score of the set `all`."""
        return self.scores.index[self.scores.get("stored_as", self.scores.index) != self.scores.index]

    def outcome(self, split: str = EVERYONE) -> pd.Series:
        """Return the outcomes of the people in one split, on the index of `z`."""
        return self.people["y"] if split == EVERYONE else self.people["y"][self.people["split"].isin([split])]

    def pcs(self, count: int) -> pd.DataFrame:
        """Return the leading principal components, and the study's own covariates, which go wherever they do."""
        return self.people[[*pc_columns(self.people, count), *covariate_columns(self.people)]]

    def covariates(self, pcs: int) -> pd.DataFrame:
        """Return what `pcs` does, and age and sex as far as they are known."""
        return self.pcs(pcs).join(self.people.filter(self.other_covariates))

    def beyond_covariates(self) -> Sample:
        """Take the own covariates' part out of the z-scores of people with an outcome, and drop those covariates.

        The scores keep their mean and unit. This serves models that are cross-validated, where hundreds of batches
        would be too many terms, or stored for new people, whose batch they cannot know.
        """
        if not (columns := covariate_columns(self.people)):
            return self
        z = self.z.astype(float)
        for label in z:
            known = self.people["y"].notna() & z[label].notna()
            if known.any():
                values = z.loc[known, label].to_numpy()
                left = residualise(values, own_covariates(self.people[known]).to_numpy(float))
                z.loc[known, label] = values.mean() + left * (left.std() > _NOTHING_LEFT * values.std())
        return replace(self, z=z, people=self.people.drop(columns=columns))

    def where(self, keep: pd.Series | np.ndarray) -> Sample:
        rows = np.asarray(keep, bool)
        return self if rows.all() else replace(self, people=self.people[rows], z=self.z[rows], raw=self.raw[rows])

    def with_scores(self, labels: list[str] | pd.Index) -> Sample:
        return replace(self, z=self.z[labels], raw=self.raw[labels], scores=self.scores.loc[labels])

    def with_outcome(self) -> Sample:
        return self.where(self.people["y"].notna())

    def split(self, name: str) -> Sample:
        return self if name == EVERYONE else self.where(self.people["split"] == name)

    def main_scores(self) -> Sample:
        """Keep the imported scores, and those fitted on all the discovery data."""
        return self.with_scores(self.scores.index[self.scores["discovery"] == EVERYONE])

    def held_out(self) -> Sample:
        """Keep the people on whom all these scores can be judged: everyone if all are imported, else test people."""
        return self.split(self.held_out_split)

    @property
    def held_out_split(self) -> str:
        made_here = self.scores["origin"].isin(["fitted", "ensemble"]).any()
        return "test" if made_here and self.people["split"].notna().any() else EVERYONE

    def groups(self) -> Iterator[tuple[str, Sample]]:
        """Yield everyone, and then each ancestry if there are several."""
        yield EVERYONE, self
        labels = self.people["ancestry"]
        if labels.nunique() > 1:
            for label in sorted(set(labels.dropna()) - {UNASSIGNED}):
                yield label, self.where(labels == label)


def sample_of(
    scores: pd.DataFrame | pd.Series,
    outcome: pd.Series,
    covariates: pd.DataFrame | None = None,
    groups: pd.Series | None = None,
    kind: Kind | None = None,
) -> Sample:
    """Join a user's tables on their index, for the people who are in `scores`.

    Covariates named pc1, PC2 and so on are principal components. Those of text become indicators of their levels.
    """
    z = _indexed(scores.to_frame() if isinstance(scores, pd.Series) else scores, "scores")
    if z.columns.has_duplicates:
        raise InputError(f"scores has two columns named {z.columns[z.columns.duplicated()][0]!r}.")
    if text := [name for name, kind_of in z.dtypes.items() if not pd.api.types.is_numeric_dtype(kind_of)]:
        raise InputError(f"scores: column {text[0]!r} does not hold numbers. If it holds IDs, make it the index.")
    z = z.astype(float) if z.index.is_monotonic_increasing else z.astype(float).sort_index()
    y = _outcome_of(outcome, z.index, kind)
    people = pd.DataFrame({"y": y, "ancestry": UNASSIGNED, "split": None})
    if groups is not None:
        people["ancestry"] = aligned(groups, z.index, "groups").astype(object).fillna(UNASSIGNED).astype(str)
        if (people["ancestry"] == EVERYONE).any():
            raise InputError(f"groups: {EVERYONE!r} stands for everyone, so no group can have that label.")
    table = pd.DataFrame(index=z.index) if covariates is None else covariates
    table = pd.DataFrame(aligned(table, z.index, "covariates"))
    pcs = {name: str(name).lower() for name in table if re.fullmatch(r"pc\d+", str(name).lower())}
    pcs |= {name: name for name in covariate_columns(table)}
    others = table.drop(columns=list(pcs))
    others = pd.get_dummies(others, drop_first=True, dummy_na=True) if others.shape[1] else others
    names = tuple(f"covariate {name}" for name in others)
    people = pd.concat(
        [people, table[list(pcs)].rename(columns=pcs), others.astype(float).set_axis(names, axis=1)], axis=1
    )
    described = pd.DataFrame({"score": z.columns, "discovery": EVERYONE, "origin": "table"}, z.columns)
    kind = kind or ("binary" if y.dropna().isin([0, 1]).all() else "quantitative")
    return Sample("", "", "development", kind, None, people, z, z, described.assign(comparator=False), names)


def aligned[Table: (pd.DataFrame, pd.Series)](table: Table, ids: pd.Index, name: str) -> Table:
    """Return the table's rows for these people, and refuse one that has none of them."""
    if len(_indexed(table, name)) and len(ids) and not table.index.equals(ids) and not ids.isin(table.index).any():
        raise InputError(
            f"{name} and scores have no ID in common: their indexes start with {table.index[:2].tolist()} and "
            f"{ids[:2].tolist()}. Index both by the people's IDs, as text in both or as numbers in both."
        )
    return table.reindex(ids)


def _indexed[Table: (pd.DataFrame, pd.Series)](table: Table, name: str) -> Table:
    if not isinstance(table, pd.DataFrame | pd.Series):
        raise InputError(f"{name} must be a pandas DataFrame or Series indexed by ID, not a {type(table).__name__}.")
    if table.index.has_duplicates:
        raise InputError(f"{name} has two rows for one ID. Give each person one row.")
    return table


def _outcome_of(outcome: pd.Series, ids: pd.Index, kind: Kind | None) -> pd.Series:
    if kind not in (None, "binary", "quantitative"):
        raise InputError(f"kind={kind!r} is not known. {suggestion(kind, ['binary', 'quantitative'])}")
    y = aligned(outcome, ids, "outcome")
    try:
        y = pd.Series(y.to_numpy(float, na_value=np.nan), ids).replace([np.inf, -np.inf], np.nan)
    except TypeError, ValueError:
        raise InputError(
            "outcome must be one column of numbers: a measurement, or 1 for a case and 0 for a control."
        ) from None
    values = set(y.dropna().unique())
    if not values <= {0, 1} and (kind == "binary" or (kind is None and (len(values) == 2 or values <= {-9, 0, 1, 2}))):
        raise InputError(
            f"outcome has the values {', '.join(f'{each:g}' for each in sorted(values)[:5])}. Code a disease as 1 "
            "for a case, 0 for a control and NaN if unknown, or pass kind='quantitative' for a measurement."
        )
    return y
