"""The `simulate:` section of a study file, and the ordinary study file that describes the simulated files."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args

from pydantic import Field, model_validator

from analysis.evaluation.phenotypes.rules import PhenotypeRules
from analysis.runtime.settings import (
    Count,
    CountOrZero,
    Fraction,
    Kind,
    Name,
    Names,
    NonNegative,
    Positive,
    Settings,
    Share,
)
from analysis.simulate.files import BUILD, INDEX_DATE, PEOPLE_COLUMNS, REFERENCE, SMOKING, Biobank

Ancestry = Literal["AFR", "AMR", "EAS", "EUR", "SAS"]
ANCESTRIES: tuple[Ancestry, ...] = get_args(Ancestry)
CohortGroup = Literal[Ancestry, "admixed"]  # the last is of African and European descent
GROUPS: tuple[CohortGroup, ...] = get_args(CohortGroup)
Identifier = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$", max_length=60)]
Mixture = Annotated[dict[Ancestry, Positive], Field(min_length=1)]


class Genome(Settings):
    variants: Annotated[int, Field(ge=20)] = 2000  # genotyped
    chromosomes: Annotated[int, Field(ge=1, le=22)] = 2
    region_variants: Annotated[int, Field(ge=10, le=2000)] = 100  # genotyped variants in each stretch of LD
    spacing_kb: Annotated[float, Field(ge=1, le=50)] = 5  # between genotyped variants of a region
    ungenotyped: Annotated[float, Field(ge=0, le=0.75)] = 0.2  # share of all variants, causal ones included
    palindromic: Share = 0.02  # share of variants that are A/T or C/G
    founders: Annotated[int, Field(ge=20)] = 200  # people per ancestry, whose haplotypes everyone copies
    admixture: Mixture = {"AMR": 0.5, "EUR": 0.4, "AFR": 0.1}  # where AMR people's haplotypes come from
    african_share: Fraction = 0.6  # the mean, in `admixed` people; the rest of their ancestry is EUR
    admixture_generations: Positive = 12

    @model_validator(mode="after")
    def _fills_the_chromosomes(self) -> Self:
        if self.variants < 10 * self.chromosomes:
            raise ValueError("give at least 10 `variants` per chromosome")
        return self

    def sources(self, group: str) -> list[float]:
        """Return a group's mean share of each of `ANCESTRIES`."""
        african_european = {"AFR": self.african_share, "EUR": 1 - self.african_share}
        parts: dict = self.admixture if group == "AMR" else african_european if group == "admixed" else {group: 1}
        return [parts.get(name, 0) / sum(parts.values()) for name in ANCESTRIES]


class SimulatedCohort(Settings):
    role: Literal["development", "discovery", "external"] = "development"
    people: Count
    ancestries: Annotated[dict[CohortGroup, Positive], Field(min_length=1)] = {"EUR": 1}  # relative sizes
    relatives: Annotated[float, Field(ge=0, le=0.9)] = 0.04  # share of people with one relative in the cohort
    missing_calls: Annotated[float, Field(ge=0, le=0.5)] = 0.002
    extra_noise: NonNegative = 0  # environmental variance added to traits whose variance is 1
    age: tuple[Positive, Positive] = (30, 70)  # at entry
    follow_up: tuple[Positive, Positive] = (5, 15)  # years
    sites: Annotated[int, Field(ge=1, le=500)] = 1  # of recruitment
    batches: Annotated[int, Field(ge=1, le=500)] = 1  # of genotyping, roughly in the order of the sites
    faulty_variants: Share = 0  # share of variants at which the last batch reads half of the ALT alleles as REF
    missing: dict[Identifier, Share] = {}  # share of people with a blank, by column
    ancestry_column: bool = False  # give the true labels in the people table
    kinship_table: bool = True  # a small genome has too few variants to tell relatives from strangers
    phased: bool = False  # the study reads a phased VCF instead of the .bed

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.age[0] > self.age[1] or self.follow_up[0] > self.follow_up[1]:
            raise ValueError("`age` and `follow_up` are ranges, written [lowest, highest]")
        if self.faulty_variants and (self.batches == 1 or self.phased):
            raise ValueError("`faulty_variants` needs several `batches`, in a cohort that is not `phased`")
        return self


class Panel(Settings):
    people: Annotated[int, Field(ge=2)] = 150  # per ancestry
    admixed: Share = 0.5  # share of the AMR people; the others descend from the Indigenous source alone
    phased: bool = False  # also write the haplotypes as a VCF


class LargeVariant(Settings):
    ancestry: Ancestry  # where the variant is common
    variance: Fraction = 0.1  # that it explains there, on top of the heritability


class RareVariants(Settings):
    carriers: Annotated[float, Field(gt=0, le=0.2)] = 0.005  # share of people
    effect: float = 1  # in SD of liability
    variants: Annotated[int, Field(ge=1, le=1000)] = 8


class CatalogueEntry(NamedTuple):
    score: str
    publication: str
    date: date


class Published(Settings):
    """The scores come from European GWAS that grow over ten years, and draw on one consortium."""

    scores: Annotated[int, Field(ge=1, le=500)] = 3
    per_publication: Count = 2
    gwas_n: tuple[Count, Count] = (1000, 20000)  # effective size at the first publication and at the last
    overlap: Share = 1  # share of each GWAS that is the consortium's people; the rest are its own
    coverage: tuple[Share, Share] = (0.3, 1)  # range of the share of variants that a score may use
    reversed: CountOrZero = 0  # scores whose weights have the wrong sign
    format: Literal["weights", "table"] = "weights"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.reversed > self.scores:
            raise ValueError("more scores are `reversed` than there are `scores`")
        if self.gwas_n[0] > self.gwas_n[1] or self.coverage[0] > self.coverage[1]:
            raise ValueError("`gwas_n` and `coverage` are ranges, written [lowest, highest]")
        return self

    @property
    def publications(self) -> int:
        return -(-self.scores // self.per_publication)

    @property
    def catalogue(self) -> list[CatalogueEntry]:
        entries = []
        for index in range(self.scores):
            publication = index // self.per_publication
            year, month = divmod(120 * publication // self.publications, 12)
            issued = date(2015 + year, month + 1, 1)
            entries.append(CatalogueEntry(f"published_{index + 1:02d}", f"Simulated study {publication + 1}", issued))
        return entries


class SimulatedTrait(Settings):
    kind: Kind
    heritability: Annotated[float, Field(ge=0, lt=1)] = 0.4  # in EUR, given age and sex; of liability for a disease
    polygenicity: Annotated[float, Field(gt=0, le=1)] = 0.05  # share of variants that are causal
    S: Annotated[float, Field(ge=-2, le=1)] = -0.5  # the variance of an effect goes as heterozygosity ** S
    cross_ancestry_rg: Share = 0.9
    large_variant: LargeVariant | None = None
    age_effect: float = 0.25  # SD per decade, at age 60
    male_effect: float = 0  # SD
    ancestry_effects: dict[Ancestry, float] = {}  # environmental differences between groups, in SD
    site_effect: NonNegative = 0  # the SD of the sites' environments, which rise from the first site to the last
    risk_factors: dict[Identifier, float] = {}  # `smoking` or quantitative traits above this one, in SD per SD
    sex: Literal["female", "male"] | None = None

    prevalence: Fraction | None = None  # of a disease, by the end of follow-up
    icd10: Names = []  # a disease with codes is found in the table of diagnoses, and has no column
    icd9: Names = []
    rare_variants: RareVariants | None = None
    clinical_score: Identifier | None = None  # a column with the ten-year risk from age, sex and the risk factors

    mean: float = 0  # of a quantitative trait
    sd: Positive = 1

    threshold_of: Identifier | None = None  # a disease that is a quantitative trait at or above `threshold`
    threshold: float | dict[Name, float] | None = None

    gwas: bool = True  # on the discovery and development cohorts
    published: Published | None = None

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        if self.kind == "quantitative":
            unused = self.model_fields_set & {
                "prevalence",
                "icd9",
                "icd10",
                "threshold",
                "threshold_of",
                "rare_variants",
                "clinical_score",
            }
        elif self.threshold_of:
            unused = self.model_fields_set - {"kind", "threshold_of", "threshold", "sex", "gwas", "published"}
            if self.threshold is None:
                raise ValueError("`threshold_of` needs a `threshold`")
        else:
            unused = self.model_fields_set & {"mean", "sd", "threshold"}
            if self.prevalence is None:
                raise ValueError("a disease needs a `prevalence`, or `threshold_of` and `threshold`")
            if self.age_effect <= 0:
                raise ValueError("a disease needs a positive `age_effect`, which sets its ages of onset")
        # A dumped model names every key, so only values that were changed count.
        if unused := {key for key in unused if getattr(self, key) != type(self).model_fields[key].default}:
            raise ValueError(f"{', '.join(sorted(unused))} would have no effect on this kind of trait; remove")
        if self.icd9 and not self.icd10:
            raise ValueError("`icd9` codes serve only early diagnoses; give `icd10` codes too")
        PhenotypeRules(column="any", icd9=self.icd9, icd10=self.icd10, threshold=self.threshold)
        return self


class Simulation(Settings):
    genome: Genome = Genome()
    cohorts: Annotated[dict[Identifier, SimulatedCohort], Field(min_length=1)]
    reference: Panel | None = Panel()
    traits: Annotated[dict[Identifier, SimulatedTrait], Field(min_length=1)]
    genotyped: bool = True  # false: the study is given only tables of people and of scores

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if [cohort.role for cohort in self.cohorts.values()].count("development") != 1:
            raise ValueError("exactly one cohort must have the role `development`, which is the default")
        if REFERENCE in self.cohorts:
            raise ValueError(f"`{REFERENCE}` names the reference panel; give the cohort another name")
        measurements = []
        for name, trait in self.traits.items():
            for source in [trait.threshold_of] if trait.threshold_of else trait.risk_factors.keys() - {SMOKING}:
                if source not in measurements:
                    raise ValueError(f"{name} depends on `{source}`, which must be a quantitative trait above it")
            if min(self.own_variances(name)) < 0:
                raise ValueError(f"the risk factors of {name} explain more than its heritability allows; weaken them")
            if trait.published and trait.published.format == "weights" and not self.genotyped:
                raise ValueError(f"without genotypes, the published scores of {name} need `format: table`")
            if trait.kind == "quantitative":
                measurements.append(name)
        return self

    @model_validator(mode="after")
    def _columns_are_distinct(self) -> Self:
        clinical = [trait.clinical_score for trait in self.traits.values() if trait.clinical_score]
        names = [*self.traits, *clinical]
        for name in names:
            if name.lower() in (*PEOPLE_COLUMNS, "cohort", "split") or name.endswith("_onset") or names.count(name) > 1:
                raise ValueError(f"the people table has its own column `{name}`; choose another name")
        optional = [SMOKING, *(name for name, trait in self.traits.items() if trait.kind == "quantitative"), *clinical]
        for name, cohort in self.cohorts.items():
            if unknown := sorted(cohort.missing.keys() - set(optional)):
                raise ValueError(f"`missing` of {name} names {', '.join(unknown)}; it may name {', '.join(optional)}")
        return self

    def own_variances(self, name: str) -> tuple[float, float]:
        """Return the genetic and the environmental variance of a trait that do not come through its risk factors."""
        trait = self.traits[name]
        factors = trait.risk_factors
        inherited = sum(factors[key] ** 2 * self.traits[key].heritability for key in factors if key != SMOKING)
        environmental = sum(effect**2 for effect in factors.values()) - inherited
        return trait.heritability - inherited, 1 - trait.heritability - environmental

    @property
    def development(self) -> str:
        return next(name for name, cohort in self.cohorts.items() if cohort.role == "development")

    @property
    def has_diagnoses(self) -> bool:
        return any(trait.icd10 for trait in self.traits.values())

    @property
    def genes(self) -> dict[str, RareVariants]:
        return {name: trait.rare_variants for name, trait in self.traits.items() if trait.rare_variants}

    def underlying(self, name: str) -> SimulatedTrait:
        """Return the trait itself or, if it is made by a threshold, the measurement."""
        return self.traits[self.traits[name].threshold_of or name]

    def gives_labels(self, cohort: str) -> bool:
        return self.cohorts[cohort].ancestry_column or not (self.genotyped and self.reference)

    def study_entries(self, folder: Path) -> dict[str, Any]:
        """Return the study file that describes the simulated files in `folder`, as a user would write it."""
        files = Biobank(folder)
        entries: dict[str, Any] = {
            "cohorts": {name: self._cohort_entry(name, files) for name in self.cohorts},
            "traits": {name: self._trait_entry(name, files) for name in self.traits},
        }
        if self.genotyped:
            entries["variants"] = {"annotations": str(files.annotations), "genetic_map": str(files.genetic_map)}
        if self.genotyped and self.reference:
            entries["reference"] = {
                "genotypes": str(files.genotypes(REFERENCE)),
                "people": str(files.people(REFERENCE)),
                "id_column": "id",
                "label_column": "ancestry",
                "build": BUILD,
                "public": True,
            }
        return entries

    def _cohort_entry(self, name: str, files: Biobank) -> dict[str, Any]:
        cohort = self.cohorts[name]
        entry = {"role": cohort.role, "people": str(files.people(name)), "id_column": "id", "public": True}
        if self.genotyped:
            entry |= {
                "genotypes": str(files.haplotypes(name) if cohort.phased else files.genotypes(name)),
                "build": BUILD,
            }
        if cohort.kinship_table:
            entry["kinship"] = str(files.kinship(name))
        if self.has_diagnoses:
            entry |= {"diagnoses": str(files.diagnoses(name)), "index_date": INDEX_DATE.isoformat()}
        if self.genes:
            entry["rare_genotypes"] = str(files.rare_genotypes(name))
        return entry

    def _trait_entry(self, name: str, files: Biobank) -> dict[str, Any]:
        trait = self.traits[name]
        entry: dict[str, Any] = {"kind": trait.kind, "risk_factors": list(trait.risk_factors)}
        entry |= trait.model_dump(include={"prevalence", "sex", "threshold", "icd9", "icd10"}, exclude_defaults=True)
        if not trait.icd10:
            entry["column"] = trait.threshold_of or name
        if trait.prevalence and not trait.icd10:
            entry["onset_column"] = f"{name}_onset"
        if trait.rare_variants:
            entry["carriers"] = {"variants": str(files.pathogenic_variants(name))}
        if trait.gwas and self.genotyped:
            entry["gwas"] = [{"cohort": key} for key, cohort in self.cohorts.items() if cohort.role != "external"]
        if trait.published and trait.published.format == "weights":
            entry["weights"] = [
                {"file": str(files.weights(name, score)), "name": score, "build": BUILD, "includes_cohorts": []}
                | {"publication": publication, "date": issued.isoformat()}
                for score, publication, issued in trait.published.catalogue
            ]
        elif trait.published:
            entry["score_metadata"] = str(files.score_metadata(name))
            entry["scores"] = [
                {"file": str(files.scores(name, key)), "cohort": key, "id_column": "id", "includes_cohorts": []}
                for key, cohort in self.cohorts.items()
                if cohort.role != "discovery"
            ]
        return entry
