"""What notebook 06 loads: the panel behind each LD store, the GWAS, and the outcomes that cohorts share."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.evaluation.sample import EVERYONE, ancestry_covariates, prevalence_in
from analysis.formats.genotypes.source import existing_files
from analysis.formats.ld_references import read_ld_reference
from analysis.formats.regions import read_bed
from analysis.formats.tables import read_table, table_columns
from analysis.genetics.ancestry.labels import UNASSIGNED
from analysis.genetics.heritability.estimates import HERITABILITY, to_liability
from analysis.genetics.ld.alignment import align_gwas, union_of_variants
from analysis.genetics.ld.panels import matchable, open_panel, panel_variants
from analysis.genetics.ld.store import LdStore
from analysis.runtime.errors import InputError, problems_of
from analysis.runtime.files import file_name
from analysis.study.model import Study
from analysis.study.registry import declare, input_check
from analysis.study.run import Run

declare("heritability", ["trait", "discovery", "ancestry", "ld", *HERITABILITY, "note"])


@input_check
def check_ld_files(study: Study) -> list[str]:
    checks: list[Callable[[], object]] = [partial(read_bed, path) for path in study.variants.ld_blocks.values()]
    for key, reference in study.ld_references.items():
        if reference.genotypes:
            checks.append(partial(existing_files, reference.genotypes))
        elif folder := reference.folder:
            checks.append(partial(read_ld_reference, folder, key))
    return problems_of(checks)


def load_gwas(run: Run, name: str) -> pd.DataFrame:
    """Load `discovery` or `gwas_studies`, with each `file` as a path, and the `binary` and `scale` of its trait."""
    table = run.load(name).dropna(subset="file")
    traits = [run.study.traits[trait] for trait in table["trait"]]
    binary = np.array([trait.kind == "binary" for trait in traits], bool)
    factors = [
        to_liability(prevalence_in(t.prevalence, group)) for t, group in zip(traits, table["ancestry"], strict=True)
    ]
    files = [run.folder("discovery_stats") / file for file in table["file"]]
    return table.assign(file=files, binary=binary, scale=np.where(binary, factors, 1.0))


def load_aligned(file: Path, ld: LdStore) -> pd.DataFrame:
    return align_gwas(pd.read_parquet(file), ld).kept


def on_file(function: Callable[..., Any], item: tuple[Path, LdStore, np.random.Generator]) -> Any:
    """Call a function of a GWAS, its `ld` and a `seed`, as a task that reads the GWAS only when its turn comes."""
    file, ld, seed = item
    return function(pd.read_parquet(file), ld=ld, seed=seed)


def ld_panels(
    run: Run, keys: Iterable[str], min_people: int, pcs: int
) -> tuple[dict[str, dict[str, Any]], dict[str, str]]:
    """Return the arguments of `prs.ld` for each key that has a panel, and the reason for each that has none.

    A key is one of `ld_references`, or else an ancestry of the development cohort, or `all`.
    """
    study, panels, lacking = run.study, {}, {}
    genotyped = run.has("usable_variants") and study.cohorts[study.development].genotypes is not None
    people = run.load("people", cohort=study.development) if genotyped else None
    for key in sorted(set(keys)):
        if key in study.ld_references:
            panels[key] = _reference_panel(run, key)
        elif people is None:
            lacking[key] = "no entry of `ld_references` has this name; add one, or name one as the GWAS's `ld`"
        elif len(own := _ancestry_of(people, key, pcs)) >= max(min_people, 3 * own.shape[1]):
            name = f"cohort {study.development}"
            panels[key] = {
                "source": run.genotypes(study.development),
                "people": own.index,
                "covariates": own,
                "name": name,
                "jobs": run.tasks,
            }
        else:
            lacking[key] = (
                f"too few people outside the test split have this label (the cohort's labels are "
                f"{', '.join(sorted(set(people['ancestry'])))}); correct the GWAS's `ancestry`, or name a panel "
                "under `ld_references`"
            )
    if lacking and not panels:
        raise InputError(*(f"There is no LD for {key!r}: {reason}." for key, reason in lacking.items()))
    variants = run.load("usable_variants", cohort=study.development) if genotyped else _panels_variants(study, panels)
    shared = {"variants": variants, "chains": study.variants.chains, "same_strand": study.variants.same_strand}
    regions = study.variants.ld_blocks
    for key, panel in panels.items():
        panel |= shared | {"folder": run.folder("ld") / file_name(key), "seed": run.rng("ld", key)}
        panel |= {
            "regions": regions.get(key, regions.get(EVERYONE)),
            "builds": (panel.pop("build", None), ld_build(study)),
        }
    return panels, lacking


def ld_build(study: Study) -> str | None:
    """Return the build of the LD's variants, and so of the weights: the genotypes', or else the first one stated."""
    if study.development and study.cohorts[study.development].genotypes:
        return study.cohorts[study.development].build
    return next((each.build for each in study.ld_references.values() if each.build), None)


def open_ld(run: Run, key: str, eigen_folder: Path | None = None) -> LdStore | None:
    """Open a store of notebook 06, or return None if that key had no panel."""
    folder = run.folder("ld") / file_name(key)
    return LdStore(folder, eigen_folder) if folder.is_dir() else None


def ld_people(people: pd.DataFrame, key: str) -> pd.Series:
    """Return the IDs of an ancestry's genotyped people outside the test split, or of all if nobody has a label."""
    people = people[(people["row"] >= 0) & ~people["split"].isin(["test", "excluded"])]
    if key != EVERYONE and (people["ancestry"] != UNASSIGNED).any():
        people = people[people["ancestry"] == key]
    return people["id"]


def listed_in(path: Path, ids: pd.Series) -> np.ndarray:
    """The list may have no header. Of its first two columns (FID and IID), the one with more known IDs counts."""
    columns = table_columns(path)
    table = read_table(path, text_columns=columns)
    return max((ids.isin([name, *table[name]]).to_numpy() for name in reversed(columns[:2])), key=np.sum)


def shared_phenotypes(run: Run) -> pd.DataFrame:
    """Load the outcomes of the traits that at least two cohorts have."""
    if not run.has("phenotypes"):
        return pd.DataFrame({"cohort": [], "trait": [], "y": []})
    table = run.load("phenotypes", ["cohort", "trait", "y"])
    return table[table.groupby("trait", observed=True)["cohort"].transform("nunique") > 1]


def _ancestry_of(people: pd.DataFrame, key: str, pcs: int) -> pd.DataFrame:
    """Return the ancestry covariates, by ID, of the people who give this key's LD."""
    chosen = people.set_index("id").loc[ld_people(people, key)]
    return ancestry_covariates(chosen, pcs).dropna()


def _reference_panel(run: Run, key: str) -> dict[str, Any]:
    reference = run.study.ld_references[key]
    path = reference.genotypes or reference.folder
    assert path
    source: Any = open_panel(path, key)
    ids = source.people["id"] if reference.genotypes and reference.keep else None
    people = None if ids is None or not reference.keep else ids[listed_in(reference.keep, ids)]
    jobs = run.tasks.local()  # a panel's VCF is decoded on this machine alone
    return {"source": source, "people": people, "name": path.name, "build": reference.build, "jobs": jobs}


def _panels_variants(study: Study, panels: Mapping[str, dict[str, Any]]) -> pd.DataFrame:
    """Without a cohort, every store is put on the variants of all the panels, led by one on the weights' build."""
    ordered = sorted(panels.values(), key=lambda panel: panel["build"] != ld_build(study))
    tables = [matchable(panel_variants(panel["source"]), study.variants.same_strand) for panel in ordered]
    return union_of_variants(tables, [panel["build"] for panel in ordered], study.variants.chains)
