"""Scores several cohorts with one frozen model, and chooses the people on whom each score is normalised."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from analysis.formats.genotypes.source import Genotypes
from analysis.genetics.normalisation import (
    FEWEST_FOR_OWN_SD,
    FEWEST_PEOPLE,
    Normalisation,
    normalise,
    percentile_of,
    weighted_moments,
    z_of,
)
from analysis.genetics.scoring.blending import POOLED, Blend, Memberships, fit_blend, fit_memberships
from analysis.genetics.scoring.matching import KEYS, Key, MatchedScore, ScoreInfo
from analysis.genetics.scoring.model import ScoreModel
from analysis.runtime.tasks import SERIAL, Tasks

PANEL = "reference panel"
_FEWEST_DRAWN = 61  # fewer people give a ragged outline that hides the others
_COPY_CORRELATION = 0.999
BLENDED = Normalisation("blend of normalised parts", (0.0, 1.0))
NO_VALUES = "nobody in the cohort has a value"
_COVERAGE = [*KEYS, "variants", "cohort", "share_of_variants", "share_of_frozen_weight", "scored"]


@dataclass(frozen=True)
class ScoredCohort:
    """These are the people of a cohort or the panel. They have `shared_axes` if their PCs are the study's own."""

    name: str
    people: pd.DataFrame
    shared_axes: bool
    sampling_weights: Mapping[str, np.ndarray] = field(default_factory=dict)  # by trait; otherwise all are 1

    @cached_property
    def fitting(self) -> np.ndarray:
        """Mark all but test people, and discovery people and their relatives, whose fitted scores are too spread.

        An external cohort is all test people, and serves only when nothing else can.
        """
        free = ~self.people["split"].isin(["test", "discovery", "excluded"]).to_numpy()
        return free if free.sum() >= FEWEST_PEOPLE else np.ones(len(free), bool)

    @cached_property
    def _fitting_people(self) -> pd.DataFrame:
        return self.people[self.fitting].filter(regex=r"^(ancestry|sex|pc\d+)$")

    @property
    def genotyped(self) -> np.ndarray:
        return self.people["row"].to_numpy() >= 0

    @property
    def has_both_sexes(self) -> bool:
        return all((self.people["sex"] == code).sum() >= FEWEST_FOR_OWN_SD for code in (0, 1))

    def rows(self, among: np.ndarray | bool = True) -> np.ndarray:
        """Return the rows that these people have in the genotypes."""
        return self.people["row"].to_numpy(np.int64)[self.genotyped & among]

    def weights(self, trait: str | None) -> np.ndarray:
        """Return each person's sampling weight for a trait."""
        return self.sampling_weights.get(str(trait), np.ones(len(self.people)))

    def to_fit(self, raw: np.ndarray, trait: str | None = None) -> tuple[np.ndarray, pd.DataFrame, np.ndarray]:
        """Return the scores, the people and the sampling weights to normalise on, given a score for each person."""
        weights = self.weights(trait)
        usable = np.isfinite(raw) & (weights > 0) & self.fitting
        if usable.sum() < FEWEST_PEOPLE:  # a table may score the test people alone
            return raw, self.people, weights
        return raw[self.fitting], self._fitting_people, weights[self.fitting]

    def fit(self, raw: np.ndarray, trait: str | None = None, **options: Any) -> Normalisation:
        """Fit a normalisation on the people of `to_fit`. The options are those of `normalise`."""
        values, people, weights = self.to_fit(raw, trait)
        return normalise(values, people, weights=weights, **options)


@dataclass(frozen=True)
class CohortScore:
    """One score has an entry for each person of one cohort, which is NaN for a person without it."""

    trait: str
    discovery: str
    score: str
    cohort: str
    raw: np.ndarray
    z: np.ndarray
    normalisation: Normalisation
    fitted_on: str = ""
    ranks: np.ndarray | None = None  # the percentiles, where they are not those of z on the normal curve
    blend: Blend | None = None

    @property
    def key(self) -> Key:
        return self.trait, self.discovery, self.score

    @property
    def percentile(self) -> np.ndarray:
        return percentile_of(self.z) if self.ranks is None else self.ranks

    @property
    def stored_normalisation(self) -> Normalisation:
        """The normalisation is stored with how far out people really lie, leaving aside the one furthest."""
        sizes = np.append(np.nan_to_num(np.abs(self.z), posinf=0), 0)
        return replace(self.normalisation, furthest_z=float(np.partition(sizes, -2)[-2]))

    @property
    def unadjusted(self) -> np.ndarray:
        """The raw score is put on one scale for everyone, which is what normalising replaces."""
        known = self.raw[~np.isnan(self.raw)]
        return (self.raw - known.mean()) / (known.std() or 1)


@dataclass(frozen=True)
class RawScore:
    """A cohort's `values` await normalising on a `reference`, whose people have `reference_values`."""

    key: Key
    cohort: ScoredCohort
    values: np.ndarray
    reference: ScoredCohort
    reference_values: np.ndarray
    scale: str = "raw"  # a table may give z or percentile, which need no normalising
    on_x: bool = False

    def normalised(self, normalisation: Normalisation | None = None) -> CohortScore:
        """Apply a normalisation or, without one, take the values on the scale that they were given on."""
        (trait, discovery, score), values, name = self.key, np.ascontiguousarray(self.values), self.cohort.name
        if normalisation is not None:
            z = normalisation.z(values, self.cohort.people)
            ranks = normalisation.percentiles_of(z, self.cohort.people) if normalisation.shapes else None
            return CohortScore(trait, discovery, score, name, values, z, normalisation, self.reference.name, ranks)
        z, ranks = (z_of(values), values) if self.scale == "percentile" else (values, None)
        return CohortScore(trait, discovery, score, name, values, z, Normalisation(f"given as {self.scale}"), "", ranks)


@dataclass(frozen=True)
class GenotypedCohort:
    """A cohort's genotypes hold a model's variants where they are `located`."""

    cohort: ScoredCohort
    genotypes: Genotypes
    located: pd.DataFrame

    def score(self, model: ScoreModel, tasks: Tasks = SERIAL, among: np.ndarray | bool = True) -> np.ndarray:
        """Return people x scores, from one pass over the genotypes. Those not `among` the scored have NaN."""
        sums = np.full((len(self.cohort.people), len(model.constants)), np.nan)
        sums[self.cohort.genotyped & among] = model.score(self.genotypes, self.located, self.cohort.rows(among), tasks)
        return sums


@dataclass(frozen=True)
class FrozenScores:
    """One model serves the `home` cohort, to whose variants it was matched, and every other of the `targets`."""

    model: ScoreModel
    scores: pd.DataFrame  # for each column of the model: trait, discovery, score, variants, matched, on_panel
    home: str
    targets: dict[str, GenotypedCohort]  # with the panel, if any score is normalised on it

    def coverage(self, min_match: float) -> pd.DataFrame:
        """Tabulate how much of each score each cohort's genotypes hold, and whether that is enough."""
        tables = []
        for name in (name for name in self.targets if name != PANEL):
            located = self.targets[name].located
            share = self.model.share_of_variants(self.scores, located)
            shares = {"share_of_variants": share, "share_of_frozen_weight": self.model.share_of_weight_held(located)}
            tables.append(self.scores[[*KEYS, "variants"]].assign(cohort=name, **shares, scored=share >= min_match))
        return pd.concat(tables) if tables else pd.DataFrame(columns=_COVERAGE).astype({"scored": bool})

    def poorly_called(self, sums: Mapping[str, np.ndarray]) -> dict[str, int]:
        """Count the genotyped people who got no score, in each cohort that has any."""
        cohorts = [each.cohort for name, each in self.targets.items() if name != PANEL]
        counts = {each.name: int(np.isnan(sums[each.name][each.genotyped, 0]).sum()) for each in cohorts}
        return {name: count for name, count in counts.items() if count}

    def raw_scores(self, sums: Mapping[str, np.ndarray], covered: pd.DataFrame, tasks: Tasks) -> Iterator[RawScore]:
        """Pair each score that a cohort holds with the people whom it is to be compared with."""
        for name, rows in covered[covered["scored"]].groupby("cohort", sort=False):
            target, scores = self.targets[name], self.scores.loc[rows.index]
            on_x = self.model.on_x()
            sources = [
                self._reference(target.cohort, on_panel, on_x[at]) for at, on_panel in scores["on_panel"].items()
            ]
            for source_name, chosen in scores.groupby(np.array(sources)):
                source, theirs = self.targets[source_name], sums[source_name]
                # A cohort that lacks some variants is compared with people who are scored without them too.
                if not (shared := source.located["row"].isin(target.located["row"])).all():
                    theirs = replace(source, located=source.located[shared]).score(
                        self.model, tasks, source.cohort.fitting
                    )
                for column, *key in chosen[KEYS].itertuples():
                    values = sums[name][:, column]
                    yield RawScore(
                        tuple(key), target.cohort, values, source.cohort, theirs[:, column], on_x=on_x[column]
                    )

    def _reference(self, cohort: ScoredCohort, on_panel: bool, on_x: bool) -> str:
        """A normalisation carries over only to people whose PCs are on the same axes, and on X it needs sexes."""
        if cohort.shared_axes and on_panel and (not on_x or self.targets[PANEL].cohort.has_both_sexes):
            return PANEL
        return self.home if cohort.shared_axes and self.targets[self.home].cohort.shared_axes else cohort.name


def freeze(
    model: ScoreModel, matched: Mapping[ScoreInfo, MatchedScore], targets: dict[str, GenotypedCohort], tasks: Tasks
) -> FrozenScores:
    """Fix the frequencies that fill missing calls. The first of `targets` that is not the panel is the home cohort.

    They are the panel's where it has the variant, and otherwise those of the home cohort's fitting people.
    """
    rows = [
        (*info.key, each.n_variants, each.n_matched, each.on_panel)
        for info, each in matched.items()
        if each.terms is not None
    ]
    home = next((name for name in targets if name != PANEL), "")
    for target in (targets[name] for name in (PANEL, home) if name in targets):
        model = model.with_frequencies(
            target.genotypes, target.located, target.cohort.rows(target.cohort.fitting), tasks
        )
    model = replace(model, variants=model.variants.fillna({"alt_freq": 0}))
    return FrozenScores(model, pd.DataFrame(rows, columns=[*KEYS, "variants", "matched", "on_panel"]), home, targets)


def cohort_memberships(cohorts: Mapping[str, ScoredCohort], panel: ScoredCohort | None) -> dict[str, Memberships]:
    """Fit the memberships of each cohort. Those on the study's own axes share the first one's.

    The panel adds to that cohort's groups, if the cohort's labels were inferred from it.
    """
    fitted, shared = {}, None
    for name, cohort in cohorts.items():
        people = cohort.people[cohort.fitting]
        if cohort.shared_axes and shared is None:
            inferred = panel and (people["labels_from"] == "model").any()
            shared = fit_memberships(
                pd.concat([people, panel.people], ignore_index=True) if panel and inferred else people
            )
        fitted[name] = shared if shared and cohort.shared_axes else fit_memberships(people)
    return fitted


def blended_scores(
    scored: Sequence[CohortScore],
    described: Iterable[ScoreInfo],
    cohorts: Mapping[str, ScoredCohort],
    memberships: Mapping[str, Memberships],
) -> list[tuple[ScoreInfo, CohortScore]]:
    """Blend the z-scores of each score that has parts by ancestry. The pooled part fills in for any missing."""
    described, found, blends = list(described), {(each.cohort, *each.key): each for each in scored}, []
    for pooled in (info for info in described if info.for_ancestry == POOLED):
        whole = replace(pooled, score=str(pooled.part_of), part_of=None, for_ancestry=None)
        parts = [info for info in described if (info.trait, info.discovery, info.part_of) == whole.key]
        for name, cohort in ((name, cohort) for name, cohort in cohorts.items() if (name, *pooled.key) in found):
            held = [info for info in parts if (name, *info.key) in found]
            table = pd.DataFrame({info.score: found[name, *info.key].z for info in held})
            percentiles = pd.DataFrame({info.score: found[name, *info.key].percentile for info in held})
            blend = fit_blend(table[cohort.fitting], {str(info.for_ancestry): info.score for info in held})
            shares = blend.shares(memberships[name], cohort.people)
            z, ranks = blend.z(table, shares), blend.percentiles(percentiles, shares)
            score = CohortScore(whole.trait, whole.discovery, whole.score, name, z, z, BLENDED, "", ranks, blend)
            blends.append((whole, score))
    return blends


def coverage_by_cohort(covered: pd.DataFrame) -> pd.DataFrame:
    """Summarise `FrozenScores.coverage` in one row for each cohort."""
    summary = covered.assign(excluded=~covered["scored"]).groupby("cohort", sort=False)
    return summary.agg(
        scores=("scored", "sum"),
        excluded=("excluded", "sum"),
        lowest_share_of_variants=("share_of_variants", "min"),
        lowest_share_of_matched_weight=("share_of_frozen_weight", "min"),
    ).reset_index()


def dropped_scores(
    matched: Mapping[ScoreInfo, MatchedScore], covered: pd.DataFrame, tables: Iterable[RawScore], min_match: float
) -> pd.DataFrame:
    """List each score that a cohort does not get, with the `reason`. One that no cohort gets has the cohort `all`."""
    rows = [
        (*info.key, "all", too_few(each.n_matched, each.n_variants, min_match))
        for info, each in matched.items()
        if each.terms is None
    ]
    for row in covered[~covered["scored"]].itertuples():
        reason = too_few(round(row.share_of_variants * row.variants), row.variants, min_match)
        rows.append((row.trait, row.discovery, row.score, row.cohort, reason))
    rows += [(*each.key, each.cohort.name, NO_VALUES) for each in tables if np.isnan(each.values).all()]
    return pd.DataFrame(rows, columns=[*KEYS, "cohort", "reason"], dtype="str")


def is_outcome(values: np.ndarray, outcome: np.ndarray) -> bool:
    """Say whether a supplied score follows the outcome too closely to be anything but a copy of it."""
    known = np.isfinite(values) & np.isfinite(outcome)
    if known.sum() < FEWEST_PEOPLE or np.ptp(values[known]) == 0 or np.ptp(outcome[known]) == 0:
        return False
    return bool(abs(np.corrcoef(values[known], outcome[known])[0, 1]) > _COPY_CORRELATION)


def too_few(held: int, variants: int, min_match: float) -> str:
    """Say why a score is dropped for its match rate."""
    return f"the genotypes have {held:,} of its {variants:,} variants, and {min_match:.0%} are needed"


def normalisation_summary(scored: Sequence[CohortScore]) -> pd.DataFrame:
    """Tabulate how each score was normalised in each cohort, and on whom."""
    rows = [
        (*each.key, each.cohort, each.fitted_on, each.normalisation.method, each.normalisation.note) for each in scored
    ]
    return pd.DataFrame(rows, columns=[*KEYS, "cohort", "fitted_on", "method", "note"])


def by_ancestry(scored: Sequence[CohortScore], cohorts: Mapping[str, ScoredCohort]) -> pd.DataFrame:
    """Tabulate each ancestry's mean before and after normalising, in SD units, among test people if there are any.

    The means are weighted by the sampling weights, so they describe the population.
    """
    rows = []
    for name, cohort in cohorts.items():
        people = cohort.people
        split = "test" if (people["split"] == "test").any() else "all"
        members = people[(people["split"] == "test") | (split == "all")].groupby("ancestry", observed=True).groups
        for each in (each for each in scored if each.cohort == name and np.isfinite(each.z).any()):
            before = each.unadjusted if each.fitted_on else np.full(len(people), np.nan)
            keys = {key: getattr(each, key) for key in (*KEYS, "cohort")} | {"split": split}
            weights = cohort.weights(each.trait)
            for group, index in members.items():
                known = index.to_numpy()[np.isfinite(each.z[index]) & (weights[index] > 0)]
                if len(known) >= FEWEST_FOR_OWN_SD:
                    (old, _), (new, sd) = (
                        weighted_moments(values[known], weights[known]) for values in (before, each.z)
                    )
                    rows.append(
                        keys | {"group": group, "n": len(known), "mean_before": old, "mean_after": new, "sd_after": sd}
                    )
    return pd.DataFrame(rows, columns=[*KEYS, "cohort", "split", "group", "n", "mean_before", "mean_after", "sd_after"])


def most_shifted(
    means: pd.DataFrame, scored: Sequence[CohortScore], cohorts: Mapping[str, ScoredCohort]
) -> pd.DataFrame:
    """Return the people's values of the score whose ancestries lie furthest apart, in the first cohort where any do.

    Each person of an ancestry that is large enough to draw has a row for each `stage`: before normalising, and after.
    """
    known = means.dropna(subset="mean_before")
    spread = known.groupby(["cohort", *KEYS], sort=False)["mean_before"].agg(np.ptp).loc[lambda each: each > 0]
    if spread.empty:
        return pd.DataFrame(columns=["cohort", *KEYS, "ancestry", "stage", "value"])
    key = spread.loc[[spread.index[0][0]]].idxmax()
    found = next(each for each in scored if (each.cohort, *each.key) == key)
    people = cohorts[found.cohort].people[["ancestry"]].assign(**dict(zip(["cohort", *KEYS], key, strict=True)))
    drawn = people.assign(z=found.z).groupby("ancestry", observed=True)["z"].transform("count") >= _FEWEST_DRAWN
    stages = {"before": found.unadjusted, "after": found.z}
    return pd.concat([people.assign(stage=stage, value=values)[drawn] for stage, values in stages.items()])
