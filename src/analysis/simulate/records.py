"""Health records and rare variants."""

import numpy as np
import pandas as pd

from analysis.simulate.files import INDEX_DATE
from analysis.simulate.haplotypes import Descent, inherit
from analysis.simulate.settings import RareVariants, SimulatedTrait

_WITHOUT_RECORDS = 0.01
_CHECK_UP = "Z00.0"
_LAST_YEAR_OF_ICD9 = 1999
_BENIGN_PER_GENE = 3


def diagnoses(people: pd.DataFrame, traits: dict[str, SimulatedTrait], rng: np.random.Generator) -> pd.DataFrame:
    """Return id, code, version and date: a check-up for nearly everyone, and two visits for each case."""
    recorded = people[rng.random(len(people)) >= _WITHOUT_RECORDS]
    visits = [_visits(recorded, recorded["age"], [_CHECK_UP], [], rng)]
    for name, trait in traits.items():
        if trait.icd10:
            cases = recorded[recorded[f"{name}_onset"].notna()]
            onset = cases[f"{name}_onset"]
            repeat = onset + rng.random(len(cases)) * (cases["exit_age"] - onset)
            visits += [_visits(cases, age, trait.icd10, trait.icd9, rng) for age in (onset, repeat)]
    return pd.concat(visits).sort_values(["id", "date"], kind="stable")


def _visits(
    people: pd.DataFrame, age: pd.Series, icd10: list[str], icd9: list[str], rng: np.random.Generator
) -> pd.DataFrame:
    date = pd.Timestamp(INDEX_DATE) + pd.to_timedelta(np.floor((age - people["age"]) * 365.25), unit="D")
    early = (date.dt.year <= _LAST_YEAR_OF_ICD9) & bool(icd9)
    code = np.where(early, rng.choice(icd9 or icd10, len(age)), rng.choice(icd10, len(age)))
    return pd.DataFrame({"id": people["id"], "code": code, "version": np.where(early, 9, 10), "date": date})


def gene_variants(rare: RareVariants, gene: int) -> pd.DataFrame:
    """Return a gene's pathogenic variants, then a few benign ones. Genes lie at the start of chromosome 1."""
    number = np.arange(rare.variants + _BENIGN_PER_GENE)
    pos = 1000 + 1500 * gene + number
    return pd.DataFrame(
        {"chrom": "1", "pos": pos, "rsid": ".", "ref": "C", "alt": "T", "pathogenic": number < rare.variants}
    )


def gene_haplotypes(rare: RareVariants, descent: Descent, rng: np.random.Generator) -> np.ndarray:
    """Draw alleles at `gene_variants` (variants, 2, people), which relatives share as they do the first region."""
    each = (1 - np.sqrt(1 - rare.carriers)) / rare.variants
    variants = rare.variants + _BENIGN_PER_GENE
    carried = (rng.random((2, len(descent.ancestry))) / each).astype(np.int64)
    inherit(carried, descent.pairs, descent.shared[0])
    return (carried == np.arange(variants)[:, None, None]).astype(np.int8)
