"""Small genotype files with known calls."""

import numpy as np
import pandas as pd

from analysis.formats.genotypes.bed import write_bed
from analysis.formats.genotypes.source import open_genotypes

UNAMBIGUOUS = ["AG", "GA", "AC", "CA", "TG", "GT", "TC", "CT"]
COMPLEMENT = dict(zip("ACGT", "TGCA", strict=True))


def make_sites(n_variants, rng, chromosomes=3):
    pairs = rng.choice(UNAMBIGUOUS, n_variants)
    return pd.DataFrame(
        {
            "chrom": (1 + chromosomes * np.arange(n_variants) // n_variants).astype(str),
            "pos": 1000 * np.arange(1, n_variants + 1),
            "rsid": [f"rs{i + 1}" for i in range(n_variants)],
            "ref": [pair[0] for pair in pairs],
            "alt": [pair[1] for pair in pairs],
        }
    )


def make_calls(n_variants, n_people, rng, missing=0.03):
    calls = rng.binomial(2, rng.uniform(0.05, 0.95, (n_variants, 1)), (n_variants, n_people)).astype(np.int8)
    return np.where(rng.random(calls.shape) < missing, np.int8(-1), calls)


def people_named(n_people, prefix="person"):
    return pd.DataFrame({"id": [f"{prefix}{i:04}" for i in range(n_people)]})


def as_bed(prefix, sites, calls):
    return open_genotypes(write_bed(prefix, sites, people_named(calls.shape[1]), [calls]))


def as_weights(sites, weight):
    return sites.rename(columns={"alt": "effect_allele", "ref": "other_allele"}).assign(weight=weight)


def write_vcf(path, records, people, formats=("GT",)):
    """Each record is its first nine fields and a list of people's fields."""
    declared = {"GT": "1,Type=String", "DS": "A,Type=Float", "GP": "G,Type=Float", "HDS": "2,Type=Float"}
    declared |= {"FT": "1,Type=String", "GQ": "1,Type=Integer"}
    lines = [
        "##fileformat=VCFv4.2",
        *(f"##contig=<ID={chrom}>" for chrom in dict.fromkeys(fixed.split()[0] for fixed, _ in records)),
        '##INFO=<ID=END,Number=1,Type=Integer,Description="">',
        *(f'##FILTER=<ID={label},Description="">' for label in ("ExcessHet", "GENOTYPED")),
        '##INFO=<ID=DR2,Number=A,Type=Float,Description="">',
        *(f'##FORMAT=<ID={key},Number={declared[key]},Description="">' for key in formats),
        "\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *people]),
        *("\t".join([*fixed.split(), *fields]) for fixed, fields in records),
    ]
    path.write_text("\n".join(lines) + "\n")
    return path


def as_vcf(path, sites, calls):
    text = np.array(["0/0", "0/1", "1/1", "./."])
    fixed = [f"{s.chrom} {s.pos} {s.rsid} {s.ref} {s.alt} . . . GT" for s in sites.itertuples()]
    return write_vcf(path, list(zip(fixed, text[calls], strict=True)), people_named(calls.shape[1])["id"])
