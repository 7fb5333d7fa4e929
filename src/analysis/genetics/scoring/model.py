"""Many scores are frozen together, with their variants, weights and frequencies, ready for any set of genotypes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from analysis.formats.file_table import FileTable
from analysis.formats.genotypes.source import Genotypes
from analysis.formats.weights import Weights
from analysis.genetics.chunks import variant_chunks
from analysis.genetics.harmonise import GENOTYPE_WEIGHTS
from analysis.genetics.locate import locate
from analysis.genetics.qc import alt_frequencies, genotype_counts
from analysis.genetics.scoring.matching import MatchedScore, Terms, match_score, placed, with_sites_of
from analysis.genetics.scoring.sums import sums_by_genotype, sums_over_missing, weighted_sums
from analysis.runtime.errors import InputError
from analysis.runtime.settings import canonical_build
from analysis.runtime.tasks import SERIAL, Jobs, Tasks, as_tasks

_FEWEST_FOR_FREQUENCIES = 50  # people, as in PLINK 2
_CALL_RATE_TO_BE_SCORED = 0.75
_VARIANTS_CHECKED = (100, 500)  # the fewest that tell a failed sample from bad luck, and the most that are read


@dataclass(frozen=True)
class ScoreModel:
    """Many scores are frozen as one sparse array of `weights`, with a column for each.

    `variants` (chrom, pos, rsid, ref, alt, alt_freq) describes its rows, and `by_genotype` has the terms that are not
    additive, each with its `row` and `column`.
    """

    variants: pd.DataFrame
    weights: sparse.csr_array
    constants: np.ndarray
    by_genotype: pd.DataFrame

    def score(
        self, genotypes: Genotypes, located: pd.DataFrame, people: np.ndarray | None = None, tasks: Tasks = SERIAL
    ) -> np.ndarray:
        """Return people x scores. A variant that is not among `located` counts as a missing call for everyone.

        Someone with too few calls gets NaN: filled in with frequencies, they would look like the average person.
        """
        frequency = self.variants["alt_freq"].to_numpy()
        rows, swapped = located["row"].to_numpy(), located["swapped"].to_numpy()
        dosage_before = 2 * frequency  # the part of each ALT dosage that does not come from the genotypes
        dosage_before[rows] = 2 * swapped
        turned = self.weights[rows]
        turned.data[np.repeat(swapped, np.diff(turned.indptr))] *= -1
        counted = np.where(swapped, 1 - frequency[rows], frequency[rows])
        sums = weighted_sums(genotypes, located["variant"].to_numpy(), turned, counted, people, tasks)
        sums += self.constants + self.weights.T @ dosage_before
        for column, terms in self.by_genotype.merge(located, on="row", how="left").groupby("column"):
            for chunk in variant_chunks(np.arange(len(terms)), len(sums)):
                part = terms.iloc[chunk]
                dosages = _alt_dosages(genotypes, part, people, len(sums))
                sums[:, column] += sums_by_genotype(dosages, part[GENOTYPE_WEIGHTS].to_numpy(), frequency[part["row"]])
        sums[_poorly_called(genotypes, located["variant"].to_numpy(), people, len(sums))] = np.nan
        return sums

    def call_rates(self, missing: pd.Series) -> np.ndarray:
        """Return each score's mean call rate, from the share of missing calls at each of the home cohort's variants."""
        used = self.effect_sizes().sign()
        return 1 - missing.reindex(self.variants["variant"]).fillna(0).to_numpy() @ used / used.sum(axis=0).clip(min=1)

    def at_home(self) -> pd.DataFrame:
        """Locate the model's variants in the genotypes that its weights were matched to."""
        return pd.DataFrame({"row": self.variants.index, "variant": self.variants["variant"], "swapped": False})

    def terms_held(self, located: pd.DataFrame) -> np.ndarray:
        """Count the terms of each score that these genotypes have."""
        columns = self.by_genotype.loc[self.by_genotype["row"].isin(located["row"]), "column"].to_numpy(np.int64)
        additive = self.weights[located["row"].to_numpy()].indices
        return np.bincount(additive, minlength=len(self.constants)) + np.bincount(
            columns, minlength=len(self.constants)
        )

    def share_of_variants(self, columns: pd.DataFrame, located: pd.DataFrame) -> np.ndarray:
        """Return the share of each score's published `variants` that is `located`, given how many `matched` at home."""
        terms, published = self.terms_held(self.at_home()), columns["variants"].to_numpy()
        matched = np.asarray(columns.get("matched", terms))  # the first release had one term for each
        held = self.terms_held(located) / terms.clip(min=1) * matched
        return np.divide(held, published, out=np.ones(len(held)), where=published > 0)

    def on_x(self) -> np.ndarray:
        """Mark the scores that have a variant on X."""
        rows = self.at_home()[self.variants["chrom"] == "X"]
        return self.terms_held(rows) > 0

    def shares_called(
        self, genotypes: Genotypes, located: pd.DataFrame, people: np.ndarray, tasks: Tasks = SERIAL
    ) -> list[np.ndarray]:
        """Return the share of each score's terms, and of their variance, that each person has called.

        A variant that the genotypes lack counts as a missing call does.
        """
        effects, frequency = self.effect_sizes(), self.variants["alt_freq"].to_numpy()
        variance = sparse.diags_array(2 * frequency * (1 - frequency)) @ effects.power(2)
        sizes = sparse.hstack([effects.sign(), variance], format="csr")
        held, whole = sizes[located["row"].to_numpy()], sizes.sum(axis=0)
        called = held.sum(axis=0) - sums_over_missing(genotypes, located["variant"].to_numpy(), held, people, tasks)
        return np.hsplit(np.divide(called, whole, out=np.ones_like(called), where=whole > 0).clip(0, 1), 2)

    def effect_sizes(self) -> sparse.csr_array:
        """Return the absolute effect per allele of every term, additive or not, in the shape of `weights`."""
        spans = np.ptp(self.by_genotype[GENOTYPE_WEIGHTS].to_numpy(float), axis=1) / 2
        places = self.by_genotype["row"].to_numpy(np.int64), self.by_genotype["column"].to_numpy(np.int64)
        return abs(self.weights).astype(float) + sparse.csr_array((spans, places), self.weights.shape)

    def share_of_weight_held(self, located: pd.DataFrame) -> np.ndarray:
        """Return the share of each score's absolute additive weight that these genotypes have."""
        size = abs(self.weights)
        held, whole = size[located["row"].to_numpy()].sum(axis=0, dtype=float), size.sum(axis=0, dtype=float)
        return np.divide(held, whole, out=np.ones_like(whole), where=whole > 0)

    def with_frequencies(
        self, genotypes: Genotypes, located: pd.DataFrame, people: np.ndarray | None, tasks: Tasks = SERIAL
    ) -> ScoreModel:
        """Freeze these people's frequencies for the variants that have none yet."""
        frequency = self.variants["alt_freq"].to_numpy(copy=True)
        open_rows = located[np.isnan(frequency[located["row"]])]
        counted = alt_frequencies(genotypes, open_rows["variant"].to_numpy(), people, tasks)
        frequency[open_rows["row"]] = np.where(open_rows["swapped"], 1 - counted, counted)
        return replace(self, variants=self.variants.assign(alt_freq=frequency))


@dataclass(frozen=True, repr=False)
class ScoringLog:
    """It holds how each score was matched, with its `dropped` rows, and how many people could not be scored."""

    matched: dict[str, MatchedScore]
    poorly_called: int

    def __repr__(self) -> str:
        failed = (
            f"People with under {_CALL_RATE_TO_BE_SCORED:.0%} of their calls, and so no score: {self.poorly_called:,}"
        )
        return "\n".join([*(f"{name}: {each}" for name, each in self.matched.items()), *[failed][: self.poorly_called]])


class Scores(FileTable[ScoringLog]):
    """Scores have a row for each person, indexed by ID, and a column for each score."""


def score(
    genotypes: Genotypes,
    weights: pd.DataFrame | Sequence[pd.DataFrame] | Mapping[str, pd.DataFrame],
    *,
    reference: Genotypes | None = None,
    build: str | None = None,
    chain: Path | str | None = None,
    same_strand: bool = False,
    min_match: float = 0.75,
    jobs: Jobs = None,
) -> Scores:
    """Return each person's sum of weight x copies of the effect allele, with a column for each table of weights.

    `weights` is a table like that of `read_weights` or `fit.weights`, a list of them, or a dictionary that names them.
    Each is matched as in `harmonise`, and all are summed in one pass over the genotypes. A score with under
    `min_match` of its variants is left missing, and so is a person with under 75% of their calls. The result's
    `reading.matched[NAME].dropped` has each row that was lost, with the reason.

    A missing call counts as twice the allele's frequency in `reference`, or else in these genotypes. Given the
    genotypes' `build`, weights that state another are lifted through the `chain` file. On X, a man has 0 or 2 copies.
    A raw score has no natural scale: `normalise` gives it one.

    >>> import prsbook as prs
    >>> biobank = prs.simulate()
    >>> weights = prs.read_weights(biobank.weights("chd", "published_01"))
    >>> scores = score(prs.open_genotypes(biobank.genotypes()), weights)
    >>> scores.shape, scores.index.name
    ((2000, 1), 'id')
    """
    tasks, matched = as_tasks(jobs), {}
    for name, table in _named(weights).items():
        source = table.reading.build if isinstance(table, Weights) else None
        target = canonical_build(build) if build and source else None
        if source != target and (chain is None) != (target is None):
            raise InputError(f"To lift {name}, give the genotypes' `build` and a `chain` from its own ({source}).")
        chains = [SimpleNamespace(file=Path(chain), source=source, target=target)] if chain else []
        lifting: dict[str, Any] = {"builds": (source, target), "chains": chains, "name": name}
        if has_reference_blocks(genotypes):
            genotypes = with_sites_of(genotypes, placed(table, **lifting))
        matched[name] = match_score(
            table, genotypes.variants, genotypes=genotypes, same_strand=same_strand, min_match=min_match, **lifting
        )
    usable = {name: each.terms for name, each in matched.items() if each.terms is not None}
    if not usable:
        raise InputError(*(f"{name}: {each.note}." for name, each in matched.items()))
    model = combine(list(usable.values()), genotypes.variants)
    if reference is not None:
        located = locate(
            model.variants,
            reference.variants,
            same_strand=same_strand,
            infer_strand=True,
            autosomes_only=False,
            name="The reference",
        )
        model = model.with_frequencies(reference, located, None, tasks)
    model = _with_own_frequencies(model, genotypes, tasks)
    sums = pd.DataFrame(
        model.score(genotypes, model.at_home(), None, tasks), pd.Index(genotypes.people["id"]), [*usable]
    )
    return Scores.of(sums.reindex(columns=[*matched]), ScoringLog(matched, int(sums.iloc[:, 0].isna().sum())))


def has_reference_blocks(genotypes: Genotypes) -> bool:
    """Say whether the genotypes come from a gVCF."""
    return any(part.has_reference_blocks for part in genotypes.parts)


def _named(weights: pd.DataFrame | Sequence[pd.DataFrame] | Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    if isinstance(weights, Mapping):
        named = dict(weights)
    else:
        tables = list(weights) if isinstance(weights, list | tuple) else [weights]
        unnamed = (
            [f"score_{number + 1}" for number in range(len(tables))] if len(tables) > 1 else ["score"] * len(tables)
        )
        names = [
            each.reading.name if isinstance(each, Weights) else name for each, name in zip(tables, unnamed, strict=True)
        ]
        if len(named := dict(zip(names, tables, strict=True))) < len(tables):
            raise InputError("Two tables of weights have the same name. Pass a dictionary of names and tables.")
    if not named or not all(isinstance(table, pd.DataFrame) and "weight" in table for table in named.values()):
        raise InputError("Give tables with a column `weight`, such as `read_weights(FILE)` or `fit.weights`.")
    return named


def _with_own_frequencies(model: ScoreModel, genotypes: Genotypes, tasks: Tasks) -> ScoreModel:
    """Take the remaining frequencies from the people scored, unless so few would have to fill in for each other."""
    if genotypes.n_people < _FEWEST_FOR_FREQUENCIES:
        unknown = model.variants.loc[model.variants["alt_freq"].isna(), "variant"].to_numpy()
        if genotype_counts(genotypes, unknown)["uncalled"].any():
            raise InputError(
                f"Some calls are missing, and under {_FEWEST_FOR_FREQUENCIES} people give no frequencies to fill them "
                "with. Pass a larger cohort or a panel that has these variants as `reference`."
            )
    model = model.with_frequencies(genotypes, model.at_home(), None, tasks)
    return replace(model, variants=model.variants.fillna({"alt_freq": 0}))


def combine(scores: Sequence[Terms], variants: pd.DataFrame) -> ScoreModel:
    """Make one model of scores that were matched to `variants`. Its frequencies are still to be set."""
    if not scores:
        return ScoreModel(
            pd.DataFrame(columns=["variant", "alt_freq"]), sparse.csr_array((0, 0)), np.zeros(0), pd.DataFrame()
        )
    used = np.zeros(len(variants), bool)
    for terms in scores:
        used[terms.variant] = used[terms.by_genotype["variant"]] = True
    row_of = (np.cumsum(used) - 1).astype(np.int32)
    ends = np.cumsum([0, *(len(terms.weight) for terms in scores)])
    columns = (
        np.concatenate([terms.weight for terms in scores]),
        np.concatenate([row_of[terms.variant] for terms in scores]),
        ends.astype(np.int32) if ends[-1] < 2**31 else ends,  # SciPy widens the indices to match
    )
    by_genotype = pd.concat([terms.by_genotype.assign(column=i) for i, terms in enumerate(scores)], ignore_index=True)
    by_genotype["row"] = row_of[by_genotype.pop("variant")]
    sites = variants.loc[used, ["chrom", "pos", "rsid", "ref", "alt"]].reset_index(drop=True)
    return ScoreModel(
        sites.assign(variant=np.flatnonzero(used), alt_freq=np.nan),
        sparse.csc_array(columns, shape=(len(sites), len(scores))).tocsr(),
        np.array([terms.constant for terms in scores]),
        by_genotype,
    )


def _poorly_called(genotypes: Genotypes, variants: np.ndarray, people: np.ndarray | None, n_people: int) -> np.ndarray:
    fewest, most = _VARIANTS_CHECKED
    if len(variants) < fewest:
        return np.zeros(n_people, bool)
    checked = variants[:: -(-len(variants) // most)]
    missing = sum(np.isnan(genotypes.dosages(chunk, people)).sum(axis=0) for chunk in variant_chunks(checked, n_people))
    return np.asarray(missing) > (1 - _CALL_RATE_TO_BE_SCORED) * len(checked)


def _alt_dosages(genotypes: Genotypes, terms: pd.DataFrame, people: np.ndarray | None, n_people: int) -> np.ndarray:
    held = terms["variant"].notna().to_numpy()
    read = genotypes.dosages(terms["variant"][held].to_numpy(np.int64), people)
    dosages = np.full((len(terms), n_people), np.nan)
    dosages[held] = np.where(terms["swapped"][held].to_numpy(bool)[:, None], 2 - read, read)
    return dosages
