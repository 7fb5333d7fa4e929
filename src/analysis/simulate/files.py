"""Where the simulated files go, and what the writers and the study file must agree on."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

BUILD = "simulated"
REFERENCE = "reference"
SMOKING = "smoking"
INDEX_DATE = date(2010, 1, 1)  # everyone enters on this day
PEOPLE_COLUMNS = ("id", "age", "sex", "entry_age", "exit_age", "died", SMOKING, "ancestry", "site", "batch")


@dataclass(frozen=True, repr=False)
class Biobank:
    """This names the paths of a simulated biobank's files.

    A method that takes a cohort means the development cohort by default, and the panel when given "reference".
    """

    folder: Path
    development: str = ""

    def __repr__(self) -> str:
        lines = [f"Simulated biobank in {self.folder}"]
        for folder in sorted({file.parent for file in self.folder.rglob("*.*")}):
            names = sorted(file.name for file in folder.glob("*.*"))
            lines.append(f"  {folder.relative_to(self.folder)}/  {', '.join(names)}")
        return "\n".join(lines)

    @property
    def annotations(self) -> Path:
        return self.folder / "annotations.tsv"

    @property
    def genetic_map(self) -> Path:
        return self.folder / "genetic_map.tsv"

    def people(self, cohort: str = "") -> Path:
        return self.folder / "cohorts" / (cohort or self.development) / "people.csv"

    def genotypes(self, cohort: str = "") -> Path:
        return self.people(cohort).with_name("genotypes.bed")

    def haplotypes(self, cohort: str = "") -> Path:
        return self.people(cohort).with_name("haplotypes.vcf.gz")

    def kinship(self, cohort: str = "") -> Path:
        return self.people(cohort).with_name("kinship.csv")

    def diagnoses(self, cohort: str = "") -> Path:
        return self.people(cohort).with_name("diagnoses.csv")

    def rare_genotypes(self, cohort: str = "") -> Path:
        return self.people(cohort).with_name("rare.vcf.gz")

    def pathogenic_variants(self, trait: str) -> Path:
        return self.folder / "traits" / trait / "pathogenic_variants.tsv"

    def gwas(self, trait: str) -> Path:
        return self.folder / "traits" / trait / "gwas.tsv.gz"

    def weights(self, trait: str, score: str = "published_01") -> Path:
        return self.folder / "traits" / trait / f"{score}.txt.gz"

    def scores(self, trait: str, cohort: str = "") -> Path:
        return self.folder / "traits" / trait / f"scores_{cohort or self.development}.csv"

    def score_metadata(self, trait: str) -> Path:
        return self.folder / "traits" / trait / "score_metadata.csv"

    def truth(self, name: str) -> Path:
        """Return the Parquet file of genetic_values, ancestry, tracts, effects, heritability or architecture."""
        return self.folder / "truth" / f"{name}.parquet"
