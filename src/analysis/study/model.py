"""These models define what a study file may say."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, TypeAdapter, ValidationInfo

from analysis.evaluation.phenotypes.rules import RecordTables, TraitDefinition, file_by_default
from analysis.genetics.meta.entries import DiscoverySet, Gwas
from analysis.runtime.input_files import GenotypeFiles, GenotypeSource, genotype_source
from analysis.runtime.settings import (
    Build,
    ChainFile,
    CountOrZero,
    Fraction,
    InputPath,
    Name,
    Names,
    Positive,
    Settings,
    Share,
)
from analysis.simulate.settings import Simulation

_PATHS = TypeAdapter(list[InputPath])
MAX_TRAITS = 500
MAX_FILES_PER_TRAIT = 2000


def _genotype_source(value: Any, info: ValidationInfo) -> GenotypeSource | None:
    listed = value if isinstance(value, list | tuple) else [] if value is None else [value]
    return genotype_source(_PATHS.validate_python(listed, context=info.context), info.data.get("sample_file"))


def _genotype_paths(source: GenotypeSource | None) -> Path | list[Path] | None:
    return list(source.paths) if isinstance(source, GenotypeFiles) else source


CohortGenotypes = Annotated[GenotypeSource | None, PlainValidator(_genotype_source), PlainSerializer(_genotype_paths)]


class Imputation(Settings):
    panel: InputPath  # phased VCF, whole or with {chrom}
    build: Build
    genetic_map: InputPath | None = None
    fasta: InputPath | None = None  # the panel's reference sequence, to left-align indels


class Cohort(RecordTables):
    role: Literal["development", "discovery", "external"] = "development"
    people: InputPath | None = None
    id_column: Name | None = None
    columns: dict[Literal["age", "sex", "ancestry", "entry_age", "exit_age", "died", "pcs"], Name | None] = {}
    split_column: Name | None = None
    weight_column: Name | None = None  # sampling weights
    ancestry_proportions: Names = []  # columns of the people table, from another program
    sample_file: InputPath | None = None  # one .sample for all BGEN files
    genotypes: CohortGenotypes = None  # a path, or a list of them
    supplied_build: Build | None = Field(None, alias="build")
    kinship: InputPath | None = None  # pairs of IDs with a coefficient
    rare_genotypes: InputPath | None = None  # a VCF in which to look for carriers
    impute: Imputation | None = None
    public: bool = False

    @property
    def build(self) -> str | None:
        """This is the build that the study works on: imputation moves a cohort to its panel's."""
        return self.impute.build if self.impute else self.supplied_build


class Reference(Settings):
    genotypes: InputPath
    people: InputPath | None = None  # by default, the genotypes' own sample file
    id_column: Name | None = None
    label_column: Name
    build: Build | None = None
    public: bool = False


class LdReference(Settings):
    """LD is computed from genotypes, or read from a folder made for PRS-CS, PRS-CSx, SBayesRC or LDpred2."""

    genotypes: InputPath | None = None
    keep: InputPath | None = None  # a table of the IDs to use
    prscs: InputPath | None = None
    sbayesrc: InputPath | None = None
    ldpred2: InputPath | None = None
    build: Build | None = None

    @property
    def folder(self) -> Path | None:
        return self.prscs or self.sbayesrc or self.ldpred2


class Imported(Settings):
    includes_cohorts: Names | None = None
    comparator: bool = False  # compared with the ensemble instead of entering it


class Weights(Imported):
    file: InputPath  # or a PGS Catalog ID
    name: Name | None = None
    build: Build | None = None
    format: Name | None = None  # a layout's name; by default, it is recognised
    columns: dict[str, str | None] = {}
    publication: str | None = None
    published: date | None = Field(None, alias="date")


class ScoreTable(Imported):
    file: InputPath
    cohort: Name | None = None  # by default, the development cohort
    scale: Literal["raw", "z", "percentile"] = "raw"
    id_column: Name | None = None
    columns: Names = []  # the scores to take; by default, all


class Carriers(Settings):
    column: Name | None = None
    variants: InputPath | None = None  # looked up in each cohort's `rare_genotypes`


class Trait(TraitDefinition):
    prevalence: Fraction | dict[Name, Fraction] | None = None  # one for everyone, or by ancestry label and `all`
    heritability: Fraction | None = None  # on the liability scale for a disease
    horizon: Positive | None = None  # years of absolute risk; by default 10, or as many as follow-up allows
    carriers: Carriers | None = None
    clinical_score: Name | None = None  # the column of the table of people that a score must add to
    risk_thresholds: list[Fraction] = Field([], max_length=10)  # for reclassification; by default 0.075 and 0.2
    subgroups: Names = []  # age, sex, ancestry or columns of the table of people
    gwas: list[Annotated[Gwas, BeforeValidator(file_by_default)]] = Field([], max_length=MAX_FILES_PER_TRAIT)
    discovery_sets: dict[Name, DiscoverySet] = {}
    weights: list[Annotated[Weights, BeforeValidator(file_by_default)]] = Field([], max_length=MAX_FILES_PER_TRAIT)
    scores: list[Annotated[ScoreTable, BeforeValidator(file_by_default)]] = Field([], max_length=MAX_FILES_PER_TRAIT)
    score_metadata: InputPath | None = None  # a table of score, publication, date
    comparators: Names = []  # imported scores, by name, that are compared with the ensemble instead of entering it


class Variants(Settings):
    """These are files about variants, on the development cohort's build."""

    keep: InputPath | None = None  # such as HapMap3
    min_info: Share | None = None
    same_strand: bool = False  # keep A/T and C/G variants, taking their alleles at face value
    genetic_map: InputPath | None = None
    ld_blocks: dict[Name, InputPath] = {}  # BED files by ancestry, or under `all`
    high_ld_regions: InputPath | None = None  # left out of the PCA
    annotations: InputPath | None = None
    rsids: InputPath | None = None
    chains: list[ChainFile] = []


class Study(Settings):
    name: Name
    title: str | None = None
    seed: CountOrZero = 1
    lessons: bool = True
    compare_with_papers: bool = False
    simulate: Simulation | None = None
    cohorts: dict[Name, Cohort] = {}
    reference: Reference | None = None
    ld_references: dict[Name, LdReference] = {}
    variants: Variants = Variants()
    phecode_map: InputPath | None = None
    traits: dict[Name, Trait] = Field({}, max_length=MAX_TRAITS)
    parameters: dict[str, dict[str, Any]] = {}

    @property
    def development(self) -> str:
        """This is the development cohort's name, which is empty in a study of GWAS files alone."""
        return next((name for name, cohort in self.cohorts.items() if cohort.role == "development"), "")

    @property
    def evaluated_cohorts(self) -> list[str]:
        external = [name for name, cohort in self.cohorts.items() if cohort.role == "external"]
        return [self.development, *external] if self.development else []

    @property
    def public(self) -> bool:
        return all(cohort.public for cohort in self.cohorts.values())

    @property
    def split_shares(self) -> dict[str, float]:
        """The development cohort has only the splits that the study needs."""
        traits = [trait for trait in self.traits.values() if trait.has_outcome]
        studies = [gwas for trait in traits for gwas in trait.gwas]
        if any(gwas.cohort == self.development for gwas in studies):
            return {"discovery": 0.6, "tuning": 0.1, "ensemble": 0.1, "test": 0.2}
        if studies:
            return {"tuning": 0.3, "ensemble": 0.3, "test": 0.4}
        if traits:
            return {"ensemble": 0.4, "test": 0.6}
        return {}
