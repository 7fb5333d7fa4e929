"""A view is made from another file's genotypes: its passing sites, its people in another order, its reference calls."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from analysis.formats.genotypes.packing import MISSING
from analysis.formats.genotypes.part import GenotypeFile, of_people
from analysis.runtime.errors import InputError

_FEWEST_CONFIRMING = 8  # sites; alleles in no order agree with REF at so many once in 128 tries
_LEAST_AGREEMENT = 0.99


@dataclass(frozen=True)
class PassingSites(GenotypeFile):
    """This is a file without the sites that fail their FILTER."""

    whole: GenotypeFile

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_kept"}

    @cached_property
    def _kept(self) -> np.ndarray:
        return np.flatnonzero(self.whole.read_variants()["passed"])

    def read_people(self) -> pd.DataFrame:
        return self.whole.read_people()

    def read_variants(self) -> pd.DataFrame:
        return self.whole.read_variants().take(self._kept).reset_index(drop=True)

    def calls(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        return self.whole.calls(self._kept[variants], people)

    def dosages(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        return self.whole.dosages(self._kept[variants], people)

    def haplotypes(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        return self.whole.haplotypes(self._kept[variants], people)


def passing_sites(file: GenotypeFile) -> GenotypeFile:
    """Leave out the sites that fail their FILTER, if there are any."""
    variants = file.read_variants()
    if "passed" not in variants:
        return file
    if not (kept := int(variants["passed"].sum())):
        raise InputError(
            f"{file.path.name}: no site passes its FILTER. If the labels there are no failures, remove them with "
            "`bcftools annotate -x FILTER`."
        )
    return PassingSites(file.path, file.n_people, kept, file.has_dosages, file.variant_file, file)


@dataclass(frozen=True)
class MatchedPeople(GenotypeFile):
    """A sex chromosome's file is read for the people of the autosomes. Those whom it lacks are missing."""

    own: GenotypeFile
    autosomes: GenotypeFile

    @cached_property
    def _rows(self) -> np.ndarray:
        return pd.Index(self.own.read_people()["id"]).get_indexer(self.read_people()["id"])

    def read_people(self) -> pd.DataFrame:
        return self.autosomes.read_people()

    def read_variants(self) -> pd.DataFrame:
        return self.own.read_variants().drop(columns="end", errors="ignore")

    def calls(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        rows = self._rows if people is None else self._rows[people]
        return np.where(rows < 0, np.int8(MISSING), self.own.calls(variants, np.maximum(rows, 0)))

    def dosages(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        rows = self._rows if people is None else self._rows[people]
        return np.where(rows < 0, np.float32(np.nan), self.own.dosages(variants, np.maximum(rows, 0)))


def with_people_of(first: GenotypeFile, file: GenotypeFile) -> GenotypeFile:
    """Return `file` with the people of `first`. Only the files of X, Y and MT may list others."""
    ids, own = first.read_people()["id"], file.read_people()["id"]
    if own.equals(ids):
        return file
    if file.read_variants()["chrom"].str.isdecimal().any() or not own.isin(ids).any():
        raise InputError(
            f"{file.path.name} and {first.path.name} do not list the same people in the same order. "
            "Export every chromosome for the same people, or move this file away."
        )
    return MatchedPeople(file.path, len(ids), file.n_variants, file.has_dosages, file.variant_file, file, first)


@dataclass(frozen=True)
class ReferenceSites(GenotypeFile):
    """These sites have no record of their own, but lie in a gVCF's reference blocks."""

    source: GenotypeFile
    sites: pd.DataFrame = field(compare=False, repr=False)
    covered: np.ndarray = field(compare=False, repr=False)  # sites x people

    def read_people(self) -> pd.DataFrame:
        return self.source.read_people()

    def read_variants(self) -> pd.DataFrame:
        return self.sites

    def calls(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        return np.where(of_people(self.covered[variants], people), np.int8(0), np.int8(MISSING))


def reference_sites(files: tuple[GenotypeFile, ...], known: pd.DataFrame, sites: pd.DataFrame) -> ReferenceSites | None:
    """Find which of `sites` lie in the files' reference blocks, and not at a position of the `known` variants."""
    if not any(file.has_reference_blocks for file in files):
        return None
    sites = sites.reindex(columns=["chrom", "pos", "rsid", "ref", "alt"]).dropna(subset=["chrom", "pos"])
    sites = sites.astype({"chrom": "str", "pos": np.int64, "rsid": "str", "ref": "str", "alt": "str"})
    sites = sites.drop_duplicates(["chrom", "pos", "ref", "alt"])
    paired = sites.merge(known[["chrom", "pos", "ref"]], "left", ["chrom", "pos"], suffixes=("", "_in_file"))
    absent = paired[paired["ref_in_file"].isna()].drop(columns="ref_in_file")
    covered = np.any([found for file in files if (found := file.in_reference_blocks(absent)) is not None], axis=0)
    if not (inside := covered.any(axis=1)).any():
        return None
    first, absent = files[0], absent[inside].reset_index(drop=True)
    if _reference_column(paired, first.path.name, len(absent)) == "alt":
        absent = absent.assign(ref=absent["alt"], alt=absent["ref"])
    # A site without its REF allele cannot be stated.
    usable = absent["ref"].notna().to_numpy()
    table = absent[usable].fillna({"alt": "."}).reset_index(drop=True)
    table = table.assign(cm=np.nan, site=table.index)
    shape = first.n_people, len(table), False
    return ReferenceSites(first.path, *shape, first.variant_file, first, table, covered[inside][usable])


def _reference_column(paired: pd.DataFrame, name: str, n_absent: int) -> str:
    """A block does not spell its bases, so the sites that do have records must show which column is REF."""
    snps = paired[(paired["ref"].str.len() == 1) & (paired["alt"].str.len() == 1)]
    votes = {column: int((snps[column] == snps["ref_in_file"]).sum()) for column in ("ref", "alt")}
    best = max(votes, key=votes.__getitem__)
    if votes[best] >= max(_FEWEST_CONFIRMING, _LEAST_AGREEMENT * sum(votes.values())):
        return best
    raise InputError(
        f"{name}: {n_absent:,} sites of the score lie in reference blocks, which do not say which allele is the "
        "reference, and the score does not keep to one order of alleles. Spell out the blocks with `bcftools convert "
        "--gvcf2vcf --fasta-ref GENOME.fa`, keep the score's positions with `bcftools view -T`, and give that file."
    )
