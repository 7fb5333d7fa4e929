"""A part is one genotype file. A format supplies calls, packed rows or dosages; the others follow from those."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.formats.genotypes.packing import pack, recode
from analysis.formats.genotypes.sidecars import read_variant_file
from analysis.runtime.errors import InputError


@dataclass(frozen=True)
class GenotypeFile(ABC):
    """These are one file's genotypes. Methods take checked index arrays within it, and `people` None is everyone."""

    path: Path
    n_people: int
    n_variants: int
    has_dosages: bool
    variant_file: Path

    @abstractmethod
    def read_people(self) -> pd.DataFrame: ...

    def read_variants(self) -> pd.DataFrame:
        """Return the table of `read_variant_file`, with one row for each of this file's variants."""
        return read_variant_file(self.variant_file)

    @property
    def has_reference_blocks(self) -> bool:
        return "end" in self.read_variants()

    def in_reference_blocks(self, sites: pd.DataFrame) -> np.ndarray | None:
        """Tell, for each site and person, whether a gVCF block calls them 0/0 there. None means there are no blocks."""
        variants = self.read_variants()
        if "end" not in variants:
            return None
        blocks = variants.reset_index(drop=True).query("end > pos")[["chrom", "pos", "end"]].reset_index(names="block")
        wanted = sites[["chrom", "pos"]].reset_index(drop=True).reset_index(names="site")
        wanted = wanted.astype({"chrom": "str", "pos": np.int64}).sort_values("pos")
        found = pd.merge_asof(wanted, blocks.sort_values("pos"), on="pos", by="chrom").query("pos <= end")
        covered = np.zeros((len(sites), self.n_people), bool)
        used, places = np.unique(found["block"].to_numpy(np.int64), return_inverse=True)
        if len(used):
            covered[found["site"]] = (self.calls(used, None) == 0)[places]
        return covered

    @abstractmethod
    def calls(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray: ...

    def packed(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        return pack(self.calls(variants, people))

    def dosages(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        return recode(self.calls(variants, people))

    def haplotypes(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        raise InputError(f"{self.path.name} cannot supply haplotypes. Give a phased VCF, BCF or .pgen file.")


def of_people(rows: np.ndarray, people: np.ndarray | None) -> np.ndarray:
    return rows if people is None else rows.take(people, axis=1)
