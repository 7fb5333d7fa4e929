"""Making an LD store from a panel's genotypes, or from a folder of ready-made matrices."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.formats.genotypes.source import Genotypes, open_genotypes
from analysis.formats.ld_references import LdFolder, correlations_of, read_ld_reference
from analysis.formats.regions import read_bed
from analysis.genetics.gwas.linear import covariate_basis
from analysis.genetics.harmonise import SITE_COLUMNS
from analysis.genetics.ld.alignment import numbered_alike, union_of_variants
from analysis.genetics.ld.blocks import find_blocks, has_genetic_map
from analysis.genetics.ld.low_rank import LowRank, from_rows, needs_low_rank
from analysis.genetics.ld.store import LdStore, compute_ld, open_store, within_memory, write_ld_store
from analysis.genetics.ld.structure import ancestry_axes
from analysis.genetics.locate import locate, may_be_chance
from analysis.genetics.qc import alt_frequencies
from analysis.runtime.errors import InputError
from analysis.runtime.settings import ChainFile
from analysis.runtime.tasks import SERIAL, Jobs, Tasks, as_tasks

Panel = Genotypes | LdFolder | LdStore


def ld(
    source: Panel | Path | str,
    *,
    people: Iterable[str] | None = None,
    covariates: pd.DataFrame | None = None,
    ancestry: str | None = None,
    variants: pd.DataFrame | None = None,
    builds: tuple[str | None, str | None] = (None, None),
    chains: Sequence[ChainFile] = (),
    same_strand: bool = False,
    regions: pd.DataFrame | Path | str | None = None,
    window_cm: float = 3,
    window_kb: float = 3000,
    max_block: int | None = None,
    min_maf: float = 0.01,
    min_people: int = 50,
    max_people: int = 10000,
    folder: Path | str | None = None,
    name: str = "the LD reference",
    seed: int | np.random.Generator = 1,
    jobs: Jobs = None,
) -> LdStore:
    """Return the linkage disequilibrium (LD) of a reference panel, in independent blocks, for `fit` and `heritability`.

    `source` is genotypes, a folder made for PRS-CS, PRS-CSx (whose population `ancestry` picks), SBayesRC or LDpred2,
    or a `folder` that this function wrote. The panel should resemble the people of the GWAS, whoever is to be scored.

    From genotypes, LD is computed among the IDs in `people`, or everyone; a sample of `max_people` stands for more.
    A GWAS adjusts for ancestry, which would otherwise correlate every variant with every other. So LD is adjusted for
    `covariates`, such as principal components indexed by ID, or without them for any ancestry that the panel shows.
    Variants at or below `min_maf` are left out. Blocks are the `regions` of a BED file, or else are cut where they
    lose least LD within `window_cm` (`window_kb` without a genetic map), and hold at most `max_block` variants:
    by default 2,000, or at sequence density as many as lie in 5 Mb. Large blocks are kept as their eigenvectors.

    With `variants`, such as those of the genotypes to be scored, the LD is cut down to them and turned to their
    alleles; `builds` then gives the build of the panel and theirs. A/T and C/G variants cannot be matched between
    files, and are left out unless `same_strand` vouches for them. The result's `dropped` counts what was left out.
    Its files go in `folder`, or else in a temporary one; a variant takes 4 bytes x block size, or 2 x eigenvectors.

    >>> import prsbook as prs
    >>> genotypes = prs.open_genotypes(prs.simulate().genotypes("reference"))
    >>> store = prs.ld(genotypes, max_block=100)
    >>> store.n_people, len(store.matrix(0)) <= 100
    (300, True)
    """
    panel, tasks, folder = open_panel(source, ancestry), as_tasks(jobs), Path(folder) if folder else None
    if (people is not None or covariates is not None) and not isinstance(panel, Genotypes):
        raise InputError("`people` and `covariates` go with genotypes, and a folder of LD has none.")
    if isinstance(panel, LdStore) and variants is None and folder in (None, panel.folder):
        return panel
    sites = panel_variants(panel)
    wanted = matchable(sites, same_strand) if variants is None else variants.reset_index(drop=True)
    wanted = wanted if "variant" in wanted else wanted.assign(variant=np.arange(len(wanted)))
    held = _on_panel(wanted.reindex(columns=["variant", *SITE_COLUMNS, "cm"]), sites, builds, chains, same_strand, name)
    dropped = {
        "A/T, C/G or not on an autosome": len(sites) - len(wanted) if variants is None else 0,
        "not matched to the panel": len(wanted) - len(held),
    }
    about: dict[str, Any] = {
        "source": name,
        "same_strand": same_strand,
        "dropped": {why: n for why, n in dropped.items() if n},
    }
    if not isinstance(panel, Genotypes):
        theirs = sites.assign(within=sites.groupby("block").cumcount()).iloc[held["index"]].set_axis(held.index)
        frequency = theirs["alt_freq"].where(held["sign"] > 0, 1 - theirs["alt_freq"])
        held = held.join(theirs[["block", "within"]]).assign(alt_freq=frequency)
        about["covariates"] = panel.n_people - panel.effective_people if isinstance(panel, LdStore) else 0
        return ld_from_matrices(folder, held, _reader(panel), panel.n_people, tasks, panel.low_rank, **about)

    rows, values = _rows_of(panel, people, covariates, min_people, name)
    if len(rows) > max_people:
        rows = np.sort(np.random.default_rng(seed).choice(rows, max_people, replace=False))
    common = _common(panel, held, rows, min_maf, tasks, name)
    values = values[rows]
    if covariates is None:
        [values] = tasks.local().map(partial(ancestry_axes, panel, common), [rows])
        about["ancestry_axes"] = values.shape[1]
    basis = covariate_basis(values, np.ones(len(rows), bool))[:, 1:].astype(np.float32) if values.size else None
    if rare := len(held) - len(common):
        about["dropped"][f"a minor-allele frequency of {min_maf:g} or less"] = rare
    regions = read_bed(regions) if isinstance(regions, Path | str) else regions
    block = find_blocks(
        panel,
        common,
        rows,
        tasks,
        window_cm=window_cm,
        window_kb=window_kb,
        max_block=max_block,
        regions=regions,
        basis=basis,
    )
    window = f"{window_cm:g} cM" if has_genetic_map(common) else f"{window_kb:g} kb"
    cuts = f"found within {window}" if regions is None else "BED file"
    return compute_ld(folder, panel, common.assign(block=block), rows, tasks, basis, cuts=cuts, **about)


def open_panel(source: Panel | Path | str, ancestry: str | None = None) -> Panel:
    """Open a file of genotypes, or a folder of LD that is ours or another program's."""
    if not isinstance(source, Path | str):
        return source
    path = Path(source)
    if (path / "bounds.npy").is_file():
        return open_store(path)
    return read_ld_reference(path, ancestry) if path.is_dir() else open_genotypes(path)


def panel_variants(panel: Panel) -> pd.DataFrame:
    """Return all of a panel's variants, numbered as the panel numbers them."""
    table = panel.variants.rename(columns={"effect_allele": "alt", "other_allele": "ref", "eaf": "alt_freq"})
    return table if isinstance(panel, LdStore) else table.assign(variant=np.arange(len(table)))


def matchable(sites: pd.DataFrame, same_strand: bool) -> pd.DataFrame:
    """Keep the variants that another file's can be matched to, so that no weight falls where none can be used."""
    return sites[sites["variant"].isin(locate(sites, sites, same_strand=same_strand)["variant"])]


def on_shared_variants(
    stores: Mapping[str, LdStore], variants: pd.DataFrame | None = None, tasks: Tasks = SERIAL
) -> dict[str, LdStore]:
    """Put the stores on `variants`, or else on the union of their own. One that is on them already is not copied."""
    distinct = list(dict.fromkeys(stores.values()))
    if variants is None:
        variants = union_of_variants(store.variants for store in distinct)
    shared = {
        store: store
        if _is_part_of(store.variants, variants)
        else ld(store, variants=variants, same_strand=store.same_strand, jobs=tasks)
        for store in distinct
    }
    return {key: shared[store] for key, store in stores.items()}


def ld_from_matrices(
    folder: Path | None,
    variants: pd.DataFrame,
    read: Callable[[int, np.ndarray], np.ndarray],
    n_people: int,
    tasks: Tasks = SERIAL,
    roots: bool = False,
    **description: Any,
) -> LdStore:
    """`variants` has `alt_freq`, the reference's `block`, a place `within` that, and `sign`, -1 where alleles swap.

    `read(block, within)` gives those variants' correlations, or with `roots` a root of them, variants x components.
    A variant that the cohort's build puts on another chromosome than the rest of its block is left out: the methods
    take a chromosome to be a run of whole blocks.
    """
    variants = variants.assign(order=pd.factorize(variants["chrom"])[0])
    home = variants.groupby("block")["order"].transform(lambda orders: np.bincount(orders).argmax())
    variants = variants[variants["order"] == home].sort_values(["order", "block", "within"])

    sizes = variants["block"].value_counts().to_numpy()
    if low_rank := roots and needs_low_rank(sizes):
        tasks = within_memory(tasks, sizes.max(), sizes.max() // 4)

    def turned(rows: pd.DataFrame) -> np.ndarray | LowRank:
        sign = rows["sign"].to_numpy(np.float32)[:, None]
        stored = read(rows["block"].iloc[0], rows["within"].to_numpy()) * sign
        if not roots:
            return stored * sign.T
        return from_rows(stored) if low_rank else correlations_of(stored)

    blocks = (rows for _, rows in variants[["block", "within", "sign"]].groupby("block", sort=False))
    matrices = tasks.local().stream(turned, blocks, "Reading LD")
    description |= {"cuts": "the reference's own", "low_rank": low_rank}
    return write_ld_store(folder, variants, matrices, n_people, **description)


def _is_part_of(part: pd.DataFrame, whole: pd.DataFrame) -> bool:
    return bool(part["variant"].isin(whole["variant"]).all()) and numbered_alike(part, whole)


def _on_panel(
    variants: pd.DataFrame,
    sites: pd.DataFrame,
    builds: tuple[str | None, str | None],
    chains: Sequence[ChainFile],
    same_strand: bool,
    name: str,
) -> pd.DataFrame:
    """Keep the `variants` that the panel has, with their `index` in it and a `sign` of -1 where alleles swap."""
    if _is_part_of(variants, sites):
        return variants.assign(index=pd.Index(sites["variant"]).get_indexer(variants["variant"]), sign=1)
    found = locate(sites, variants, builds=builds, chains=chains, same_strand=same_strand, name=name)
    if found.empty or (not all(builds) and may_be_chance(sites, variants, len(found))):
        raise InputError(
            f"No variant of {name} is one of those wanted, beyond chance. State its `build`; across builds, both "
            "need rsIDs, or `variants: chains:` a chain file."
        )
    found = found[["variant"]].assign(index=found["row"], sign=np.where(found["swapped"], -1, 1))
    return variants.merge(found, on="variant", validate="one_to_one")


def _reader(panel: LdFolder | LdStore) -> Callable[[int, np.ndarray], np.ndarray]:
    if isinstance(panel, LdFolder):
        return lambda block, within: panel.readers[block](within)
    read = panel.root if panel.low_rank else panel.matrix
    return lambda block, within: read(block, panel.bounds[block] + within)


def _rows_of(
    genotypes: Genotypes, people: Iterable[str] | None, covariates: pd.DataFrame | None, fewest: int, name: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of those of the `people` who have every covariate, and the covariates of every row."""
    ids, table = genotypes.people["id"], pd.DataFrame(covariates)
    if not (table.index.is_unique and all(map(pd.api.types.is_numeric_dtype, table.dtypes))):
        raise InputError("`covariates` must hold numbers, with one row for each ID in their index.")
    values = table.set_axis(table.index.astype(str)).reindex(ids).to_numpy(float, na_value=np.nan)
    chosen = True if people is None else ids.isin([str(each) for each in people]).to_numpy()
    rows = np.flatnonzero(chosen & np.isfinite(values).all(axis=1))
    if len(rows) < (fewest := max(fewest, 3 * values.shape[1])):
        raise InputError(
            f"LD needs at least {fewest} people, and {name} gives {len(rows)}. Name a larger panel, or check that the "
            "IDs to keep, and those of any covariates, are those of its genotypes."
        )
    return rows, values


def _common(
    genotypes: Genotypes, variants: pd.DataFrame, rows: np.ndarray, min_maf: float, tasks: Tasks, name: str
) -> pd.DataFrame:
    """Keep the variants that are common in these people, in genome order and with their `alt_freq`."""
    variants = variants.iloc[np.lexsort((variants["pos"], pd.factorize(variants["chrom"])[0]))]
    frequency = alt_frequencies(genotypes, variants["index"].to_numpy(), rows, tasks)
    frequency = np.where(variants["sign"] < 0, 1 - frequency, frequency)
    common = variants.assign(alt_freq=frequency)[np.minimum(frequency, 1 - frequency) > min_maf]
    if common.empty:
        raise InputError(
            f"No usable variant has a minor-allele frequency above {min_maf} in {name}. Name another panel."
        )
    return common
