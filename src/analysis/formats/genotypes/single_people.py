"""This module merges files of one person each into one cohort: VCFs, gVCFs and consumer array exports."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.formats.cells import bad_value
from analysis.formats.chromosomes import normalise_chromosomes
from analysis.formats.genotypes.opening import derived_folder
from analysis.formats.genotypes.packing import nearest_calls
from analysis.formats.genotypes.part import GenotypeFile
from analysis.formats.genotypes.sidecars import people_table, read_sample_file, read_variant_file
from analysis.formats.tables import read_table, table_columns
from analysis.formats.variant_columns import positions
from analysis.runtime.errors import InputError

_PLACE, _VARIANT = ["chrom", "pos"], ["chrom", "pos", "ref", "alt"]
_STEPS = 16384  # to one copy of an allele, as in a .pgen
_NO_CALL = np.iinfo(np.uint16).max


@dataclass(frozen=True)
class MergedPeople(GenotypeFile):
    """The dosages are stored person by person, in the folder of `variant_file`."""

    members: tuple[GenotypeFile, ...] = ()

    def read_people(self) -> pd.DataFrame:
        return read_sample_file(self.variant_file.with_name("people.psam"))

    def calls(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        return nearest_calls(self.dosages(variants, people))

    def dosages(self, variants: np.ndarray, people: np.ndarray | None) -> np.ndarray:
        stored = np.load(self.variant_file.with_name("dosages.npy"), mmap_mode="r")
        steps = stored[np.ix_(np.arange(self.n_people) if people is None else people, variants)].T
        return np.ascontiguousarray(np.where(steps == _NO_CALL, np.nan, steps / _STEPS), np.float32)

    @property
    def has_reference_blocks(self) -> bool:
        return any(member.has_reference_blocks for member in self.members)

    def in_reference_blocks(self, sites: pd.DataFrame) -> np.ndarray | None:
        return np.hstack([_covered(member, sites) for member in self.members]) if self.has_reference_blocks else None


def merge_people(members: Sequence[GenotypeFile], files: Sequence[Path], scratch: Path | None) -> MergedPeople:
    """Join files of different people at all their variants. A site that a person's file does not cover is missing."""
    folder = derived_folder(files, scratch, "merged", partial(_merge, members))
    return _opened(files[0], folder, any(member.has_dosages for member in members), tuple(members))


def open_array_exports(files: Sequence[Path], scratch: Path | None) -> MergedPeople:
    """Open the raw data of 23andMe, AncestryDNA, MyHeritage or FamilyTreeDNA. These do not say which allele is REF."""
    return _opened(files[0], derived_folder(files, scratch, "arrays", partial(_merge_exports, files)), False, ())


def export_people(files: Sequence[Path]) -> pd.DataFrame:
    """Name each person as their file, once the top of it is seen to be an export."""
    for file in files:
        _read_export(file, rows=20)
    return people_table(files[0], pd.DataFrame({"IID": [file.name.split(".")[0] for file in files]}))


def _opened(first: Path, folder: Path, has_dosages: bool, members: tuple[GenotypeFile, ...]) -> MergedPeople:
    shape = len(read_sample_file(folder / "people.psam")), len(read_variant_file(folder / "variants.pvar"))
    return MergedPeople(first, *shape, has_dosages, folder / "variants.pvar", members)


def _covered(member: GenotypeFile, sites: pd.DataFrame) -> np.ndarray:
    found = member.in_reference_blocks(sites)
    return np.zeros((len(sites), member.n_people), bool) if found is None else found


def _merge(members: Sequence[GenotypeFile], folder: Path) -> None:
    union = None
    for member in members:
        own = member.read_variants()
        own = own[own["end"] == 0] if "end" in own else own
        union = pd.concat([union, own[[*_VARIANT, "rsid"]]]).drop_duplicates(_VARIANT)
    assert union is not None
    union = _in_genome_order(union[(union["alt"] != ".") | ~union.duplicated(_PLACE, keep=False)])
    ids = pd.concat([member.read_people()["id"] for member in members])
    rows = (row for member in members for row in _at_variants(member, union).T)
    _write(folder, union.assign(site=union.groupby([*_PLACE, "ref"], sort=False).ngroup()), ids, rows)


def _at_variants(member: GenotypeFile, union: pd.DataFrame) -> np.ndarray:
    """A person who was called at a position, or lies in a reference block, has no copy of another's allele there."""
    own = member.read_variants().reset_index(names="row")
    dosages = np.vstack([member.dosages(np.arange(len(own)), None), np.full((1, member.n_people), np.nan)])

    def matching(keys: list[str]) -> np.ndarray:
        rows = union[keys].merge(own.drop_duplicates(keys)[[*keys, "row"]], "left", keys)["row"]
        return rows.fillna(len(own)).to_numpy(np.int64)

    exact = matching(_VARIANT)
    reference = _covered(member, union) | ~np.isnan(dosages[matching(_PLACE)])
    return np.where((exact < len(own))[:, None], dosages[exact], np.where(reference, 0, np.nan))


def _read_export(path: Path, rows: int | None = None) -> pd.DataFrame:
    """Return rsid, chrom, pos and the `first` and `second` allele of each call that was made."""
    names = table_columns(path, header=False)
    table = read_table(path, header=False, text_columns=names, rows=rows)
    table = table.iloc[1:] if table.iloc[:1, 0].str.fullmatch(r"(?i)#?\s*rsid").any() else table
    if len(names) not in (4, 5) or not table[names[2]].str.match(r"\d").iloc[:1].any():
        raise InputError(
            f"{path.name}: genotypes in a text file must be a consumer's raw data, with the columns rsid, chromosome, "
            "position and genotype. Otherwise name the .bed, .pgen, .vcf, .vcf.gz, .bcf or .bgen file."
        )
    calls = table[names[3]].fillna("-") + (table[names[4]].fillna("-") if len(names) == 5 else "")
    calls = calls.str.upper().rename("genotype")
    if (bad := ~calls.str.fullmatch("[-0ACGTID]{1,2}")).any():
        raise bad_value(path, calls, bad, "which is not a call such as AG or --; export the raw data again")
    places = {"chrom": normalise_chromosomes(table[names[1]]), "pos": positions(table[names[2]], path)}
    export = pd.DataFrame({"rsid": table[names[0]], **places, "first": calls.str[0], "second": calls.str[-1]})
    return export[calls.str.fullmatch("[ACGTID]+")].dropna().drop_duplicates(["rsid", *_PLACE])


def _merge_exports(files: Sequence[Path], folder: Path) -> None:
    keys, seen = [*_PLACE, "rsid"], None
    for file in files:
        alleles = _read_export(file).melt(keys, value_name="alt")[[*keys, "alt"]]
        seen = pd.concat([seen, alleles]).drop_duplicates()
    assert seen is not None
    if seen.empty:
        raise InputError(f"{files[0].name} holds no call. Export the raw data again.")
    seen = seen.sort_values("alt", ignore_index=True)
    by_site = seen.groupby(keys)["alt"]
    seen["ref"], alone = by_site.transform("first"), by_site.transform("size") == 1
    variants = _in_genome_order(seen[alone | (seen["alt"] != seen["ref"])].assign(alt=seen["alt"].mask(alone, ".")))

    def dosages(file: Path) -> np.ndarray:
        own = variants.merge(_read_export(file), "left", keys)
        copies = (own["first"] == own["alt"]).astype(float) + (own["second"] == own["alt"])
        return copies.where(own["first"].notna()).to_numpy()

    variants["site"] = variants.groupby(keys, sort=False).ngroup()
    _write(folder, variants, export_people(files)["id"], map(dosages, files))


def _in_genome_order(variants: pd.DataFrame) -> pd.DataFrame:
    number = variants["chrom"].str.rjust(2).where(variants["chrom"].str.isdecimal(), "Z" + variants["chrom"])
    return variants.assign(number=number).sort_values(["number", "pos", "ref", "rsid", "alt"], ignore_index=True)


def _write(folder: Path, variants: pd.DataFrame, ids: pd.Series, rows: Iterable[np.ndarray]) -> None:
    names = {"chrom": "#CHROM", "pos": "POS", "rsid": "ID", "ref": "REF", "alt": "ALT", "site": "SITE"}
    sites = variants[list(names)].rename(columns=names)
    sites.to_csv(folder / "variants.pvar", sep="\t", index=False, na_rep=".", lineterminator="\n")
    (folder / "people.psam").write_text("#IID\tSEX\n" + "".join(ids + "\tNA\n"), encoding="utf-8")
    stored = np.lib.format.open_memmap(folder / "dosages.npy", "w+", np.uint16, (len(ids), len(variants)))
    for person, row in enumerate(rows):
        stored[person] = np.nan_to_num(np.rint(row * _STEPS), nan=_NO_CALL)
    stored.flush()
