"""Putting GWAS, LD and genotypes on one numbered list of variants, with one counted allele for each."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from analysis.formats.p_values import neg_log10_p
from analysis.genetics.harmonise import SITE_COLUMNS, Harmonised, harmonise
from analysis.genetics.ld.store import LdStore
from analysis.genetics.locate import locate, may_be_chance
from analysis.runtime.errors import InputError
from analysis.runtime.settings import ChainFile

_ALLELES = {"effect_allele": "alt", "other_allele": "ref"}
_STATISTICS = ["beta", "se", "neg_log10_p", "n", "eaf"]


def numbered_alike(table: pd.DataFrame, variants: pd.DataFrame) -> bool:
    """Say whether the two tables' `variant` numbers are of one list: those that they share name the same sites."""
    if "variant" not in table or not pd.api.types.is_integer_dtype(table["variant"]):
        return False
    rows, table = pd.Index(variants["variant"]).get_indexer(table["variant"]), table.rename(columns=_ALLELES)
    shared = rows >= 0
    return bool(shared.any()) and all(
        table[name].array[shared].astype(kind).equals(variants[name].array[rows[shared]].astype(kind))
        for name, kind in {"pos": "Int64", "chrom": "str", "alt": "str"}.items()
        if name in table
    )


def union_of_variants(
    tables: Iterable[pd.DataFrame], builds: Sequence[str | None] = (), chains: Sequence[ChainFile] = ()
) -> pd.DataFrame:
    """Return the first table's numbered variants, followed by those that only later tables on its build have."""
    union, *others = (table.reindex(columns=["variant", *SITE_COLUMNS, "cm"]) for table in tables)
    for at, table in enumerate(others, 1):
        pair = (builds[at], builds[0]) if builds else (None, None)
        if numbered_alike(table, union):
            new = table[~table["variant"].isin(union["variant"])]
        else:
            found = locate(table, union, builds=pair, chains=chains, same_strand=True, name="An LD reference")
            new = table.drop(table.index[found["row"]]).iloc[: 0 if all(pair) and pair[0] != pair[1] else None]
            new = new.assign(variant=union["variant"].max() + 1 + np.arange(len(new)))
        union = pd.concat([union, new], ignore_index=True)
    return union


def align_gwas(gwas: pd.DataFrame, ld: LdStore) -> Harmonised:
    """Turn summary statistics to the store's variants and ALT alleles, unless they are numbered as those already.

    A GWAS on another genome build is matched by rsID. One of z scores alone gets the effects that they imply.
    """
    if "n" not in gwas or (len(gwas) and gwas["n"].isna().all()):
        raise InputError("The GWAS has no sample size. Give read_sumstats `n=`, or `cases=` and `controls=`.")
    if gwas.empty or numbered_alike(gwas, ld.variants):
        match = Harmonised(gwas, gwas.iloc[:0].assign(reason=""))
    else:
        match = _harmonised(gwas, ld)
    kept = match.kept.reindex(columns=list(dict.fromkeys(["variant", *match.kept.columns, *_STATISTICS])))
    if "z" in kept and kept["beta"].isna().all():
        frequency = kept["eaf"].fillna(kept["variant"].map(ld.variants.set_index("variant")["alt_freq"]))
        se = 1 / np.sqrt(2 * frequency * (1 - frequency) * (kept["n"] + kept["z"] ** 2))
        kept = kept.assign(beta=kept["z"] * se, se=se)
    if kept["neg_log10_p"].hasnans:
        kept = kept.fillna(
            {"neg_log10_p": pd.Series(neg_log10_p((kept["beta"] / kept["se"]).to_numpy(float)), kept.index)}
        )
    usable = np.isfinite(kept[["beta", "se", "n"]].to_numpy(float)).all(axis=1) & (kept["se"] > 0)
    if usable.all():
        return Harmonised(kept, match.dropped)
    unusable = kept[~usable].assign(reason="no effect, standard error or sample size")
    return Harmonised(kept[usable], pd.concat([match.dropped, unusable], ignore_index=True))


def _harmonised(gwas: pd.DataFrame, ld: LdStore) -> Harmonised:
    try:
        match = harmonise(gwas, ld.variants, same_strand=ld.same_strand, name="The GWAS")
    except InputError:  # its rsIDs are at other positions
        return harmonise(gwas.assign(pos=0), ld.variants, same_strand=ld.same_strand, name="The GWAS")
    if may_be_chance(gwas.reindex(columns=["chrom", "pos", "rsid"]), ld.variants, len(match.kept)):
        raise InputError(
            f"Only {len(match.kept):,} variants of the GWAS match the LD's, as few as would on another genome build, "
            "and they share no rsID. Put both on one build, or give both rsIDs."
        )
    return match
