"""This module moves variants to another genome build with a UCSC or Ensembl chain file."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.formats.chromosomes import normalise_chromosomes
from analysis.formats.dialect import open_bytes
from analysis.formats.libraries import optional_library
from analysis.formats.variant_columns import reverse_complement
from analysis.runtime.errors import InputError

_ALLELE_COLUMNS = ("effect_allele", "other_allele", "ref", "alt")


def lift(frame: pd.DataFrame, chain_path: Path | str) -> pd.DataFrame:
    """Return the same rows on the chain's target build, with alleles complemented where the strand turns.

    A row is `unmapped`, and loses its position, if it maps nowhere, to several places or to another chromosome, or if
    it is an indel whose strand turns: its anchor base is then unknown.
    """
    chain = open_chain(Path(chain_path))
    contigs = dict(zip(normalise_chromosomes(pd.Series(list(chain))), chain, strict=True))
    old = frame["pos"].fillna(0).to_numpy(np.int64)
    new, turned = np.zeros(len(frame), np.int64), np.zeros(len(frame), bool)
    for chrom, rows in frame.groupby("chrom").indices.items():
        if chrom not in contigs:
            continue
        target, same = chain[contigs[chrom]], {contigs[chrom], chrom, f"chr{chrom}"}
        for row, pos in zip(rows.tolist(), old[rows].tolist(), strict=True):
            found = target[pos] if pos > 0 else []
            if len(found) > 1:  # Ensembl's chains also lead to patches, which are no second place.
                found = [hit for hit in found if len(hit[0].removeprefix("chr")) <= 2]
            if len(found) == 1 and found[0][0] in same:
                new[row], turned[row] = found[0][1], found[0][2] == "-"
    lifted = frame.copy()
    alleles = [name for name in _ALLELE_COLUMNS if name in frame]
    for name in alleles:
        new[turned & (frame[name].astype("str").str.len() > 1).to_numpy()] = 0
    for name in alleles:
        lifted[name] = frame[name].mask(turned & (new > 0), reverse_complement(frame[name].astype("str")))
    lifted["pos"] = pd.Series(new, frame.index, "Int64").mask(new == 0)
    lifted["unmapped"] = (new == 0) & (old > 0)
    return lifted


def open_chain(path: Path) -> Any:
    liftover = optional_library("liftover", path)
    with open_bytes(path) as stream:
        lines = [line.strip() for line in stream.read().decode("utf-8-sig").splitlines() if not line.startswith("#")]
    content = "\n".join(lines).strip()
    # Each chain ends in a line with one number, so anything else was cut short.
    if not content.startswith("chain") or not content.rpartition("\n")[2].isdigit():
        raise InputError(f"{path}: this is not a complete chain file; download it again")
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "plain.chain")
        plain.write_text(content + "\n\n", encoding="utf-8", newline="\n")
        try:
            return liftover.ChainFile(str(plain), one_based=True)
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{path}: the chain file is damaged ({error}); download it again") from error
