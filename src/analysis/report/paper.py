"""What a journal asks for, made from published tables: a checklist, the PGS Catalog's metrics and a workbook."""

from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path

import pandas as pd

# The tables that a paper draws on, each with the stage that publishes it.
PAPER_TABLES = {
    "table_1": "phenotypes",
    "phenotype_definitions": "phenotypes",
    "phenotype_flow": "phenotypes",
    "phenotype_counts": "phenotypes",
    "phenotype_risk_factors": "phenotypes",
    "data_variant_filters": "data",
    "ancestry_splits": "ancestry",
    "gwas_summary": "gwas",
    "meta_sets": "meta_analysis",
    "methods_fits": "methods",
    "scoring_coverage": "scoring",
    "scoring_normalisation": "scoring",
    "scoring_by_ancestry": "scoring",
    "leading_scores": "ensemble",
    "ensemble_shares": "ensemble",
    "portability_by_ancestry": "portability",
    "portability_by_cohort": "portability",
    "risk_model_features": "risk_models",
    "risk_ladder": "risk_models",
    "risk_gains": "risk_models",
    "risk_calibration": "risk_models",
    "risk_absolute": "risk_models",
    "added_value": "risk_models",
    "added_value_reclassification": "risk_models",
    "survival_leading": "survival",
    "survival_bands": "survival",
    "survival_risks": "survival",
    "survival_calibration": "survival",
    "deciles": "subgroups",
    "subgroups": "subgroups",
    "subgroup_interactions": "subgroups",
    "diagnostic_test": "diagnostic_test",
    "agreement": "agreement",
}
FILLED, IN_PART, OPEN = "filled in", "in part", "for the authors"
# The items of PRS-RS (Wand et al., Nature 2021), each with the tables that answer it and what only the authors know.
_ITEMS = {
    "Study type": ("", "Any PGS Catalog IDs."),
    "Risk model purpose and predicted outcome": ("phenotype_definitions", "The intended use, and in whom."),
    "Study design and recruitment": ("phenotype_flow ancestry_splits", "How, where and when people were recruited."),
    "Participant demographic and clinical characteristics": ("table_1", ""),
    "Ancestry": ("table_1 ancestry_splits meta_sets", "That of the people behind any imported score."),
    "Genetic data": ("data_variant_filters scoring_coverage", "The assay, and any earlier imputation and QC."),
    "Non-genetic variables": ("phenotype_risk_factors table_1", "How each was measured."),
    "Outcome of interest": ("phenotype_definitions phenotype_counts", "How it was ascertained."),
    "Missing data": ("phenotype_flow table_1 scoring_coverage", ""),
    "Polygenic risk score construction and estimation": (
        "gwas_summary meta_sets methods_fits ensemble_shares",
        "The source of each outside GWAS and score.",
    ),
    "Risk model type": ("risk_ladder survival_leading", ""),
    "Integrated risk model description and fitting": ("risk_model_features risk_ladder", ""),
    "PRS distribution": ("scoring_normalisation scoring_by_ancestry", ""),
    "Risk model predictive ability": ("leading_scores deciles performance", ""),
    "Risk model discrimination": ("leading_scores risk_ladder survival_leading", ""),
    "Risk model calibration": ("risk_calibration survival_calibration", ""),
    "Subgroup analyses": ("portability_by_ancestry subgroups subgroup_interactions", "Which were planned."),
    "Risk model interpretation": (
        "risk_gains added_value risk_absolute",
        "What the results mean beside known risk factors.",
    ),
    "Limitations": ("", "Those of the study; each page of the report lists those of its analysis."),
    "Generalizability": ("portability_by_ancestry portability_by_cohort", "The people to whom the results apply."),
    "Risk model intended uses": ("", "Whether the score is ready for any clinical use."),
    "Data transparency and availability": ("pgs_catalog_metrics", "Where the weights and the data can be had."),
}
_ONLY_DISEASES = (
    "Risk model discrimination",
    "Risk model type",
    "Integrated risk model description and fitting",
    "Risk model calibration",
)
# The columns of the sheet "Performance Metrics" in the PGS Catalog's curation template, in its order.
CATALOG_COLUMNS = [
    "Score Name/ID", "Sample Set ID", "Predicted Trait Name", "Hazard Ratio (HR)", "Odds Ratio (OR)", "Beta", "AUROC",
    "C-index", "R²", "Other metric(s)", "Covariates included in model", "Additional test performance details",
    "Curation Notes",
]  # fmt: skip
# The template's own AUROC and R² are of a full model with covariates, so a score's own go among the other metrics.
_OTHER_METRICS = {
    "auc": "AUROC of the adjusted score alone",
    "auc_unadjusted": "AUROC of the unadjusted score alone",
    "c_index": "C-index of the score",
    "r2": "R2 beyond the covariates",
    "nagelkerke_r2": "Nagelkerke R2 beyond the covariates",
    "liability_r2": "Liability R2 beyond the covariates",
}
_PER_SD = {"hr_per_sd": "Hazard Ratio (HR)", "or_per_sd": "Odds Ratio (OR)"}
_OF_FOLLOW_UP = ("hr_per_sd", "c_index")  # These leave out prevalent cases, so their people are another sample set.
_KEYS = ["trait", "cohort", "split", "group", "score"]
PERFORMANCE_COLUMNS = [*_KEYS, "discovery", "metric", "estimate", "ci_low", "ci_high", "n", "cases"]


def checklist(tables: Mapping[str, pd.DataFrame], answers: Mapping[str, str], *, diseases: bool) -> pd.DataFrame:
    """List each item of PRS-RS with its answer, the tables that hold the rest, and what is left to the authors."""
    rows = []
    for item, (names, left) in _ITEMS.items():
        found, answer = [name for name in names.split() if name in tables], answers.get(item, "")
        status = (IN_PART if left else FILLED) if found or answer else OPEN
        if item in _ONLY_DISEASES and not diseases:
            status, found = "no disease was studied", []
        rows.append((item, status, answer, ", ".join(found), left or ("This was not assessed." * (status == OPEN))))
    return pd.DataFrame(rows, columns=["item", "status", "answer", "tables", "for the authors"])


def checklist_answers(tables: Mapping[str, pd.DataFrame], builds: Mapping[str, str | None]) -> dict[str, str]:
    """Answer the items that the published tables and the builds of the genotyped cohorts settle in a sentence."""

    def distinct(table: str, column: str) -> str:
        return ", ".join(tables[table][column].dropna().astype(str).unique()) if table in tables else ""

    fits = tables.get("methods_fits", pd.DataFrame(columns=["status", "score"]))
    methods = ", ".join(fits.loc[fits["status"] == "fitted", "score"].unique())
    developed = methods or "ensemble_shares" in tables
    outcomes = tables["phenotype_definitions"].drop_duplicates(["trait", "definition"]).itertuples()
    sentences = {
        "Study type": ("Development and validation" if developed else "Validation of existing scores", "{}."),
        "Risk model purpose and predicted outcome": (distinct("phenotype_definitions", "trait"), "Scores predict {}."),
        "Study design and recruitment": (distinct("performance", "cohort"), "Scores were evaluated in {}."),
        "Genetic data": (", ".join(f"{name} ({build or 'no build stated'})" for name, build in builds.items()), "{}."),
        "Non-genetic variables": (distinct("phenotype_risk_factors", "factor"), "The risk factors are {}."),
        "Outcome of interest": (". ".join(f"{row.trait}: {row.definition}" for row in outcomes), "{}."),
        "Missing data": ("People without an outcome or a score are left out of that analysis", "{}."),
        "Polygenic risk score construction and estimation": (methods, "Weights were fitted with {}."),
        "Risk model type": ("Logistic regression by elastic net" * ("risk_ladder" in tables), "{}."),
    }
    return {item: sentence.format(words) for item, (words, sentence) in sentences.items() if words}


def catalog_metrics(performance: pd.DataFrame, covariates: Callable[[str, str], str]) -> pd.DataFrame:
    """Lay out the accuracy of each main score in each set of people as the PGS Catalog's template has it.

    `covariates` names those of a trait in a cohort. The counts and digits are those that were published.
    """
    known = performance[performance["discovery"] == "all"].dropna(subset=["estimate", "ci_low", "ci_high"])
    rows: dict[tuple, dict[str, str]] = {}
    for each in known[known["metric"].isin([*_PER_SD, *_OTHER_METRICS])].itertuples():
        cases = "" if pd.isna(each.cases) else f", of whom {int(each.cases)} cases"
        followed = "_followed" * (each.metric in _OF_FOLLOW_UP)
        fixed = {
            "Score Name/ID": f"{each.trait}_{each.score}",
            "Sample Set ID": f"{each.trait}_{each.cohort}_{each.split}_{each.group}{followed}",
            "Predicted Trait Name": each.trait,
            "Covariates included in model": covariates(each.trait, each.cohort),
            "Additional test performance details": f"{int(each.n)} people{cases}; 95% intervals",
        }
        row = rows.setdefault(
            (*(getattr(each, key) for key in _KEYS), followed), dict.fromkeys(CATALOG_COLUMNS, "") | fixed
        )
        value = f"{_plain(each.estimate)} [{_plain(each.ci_low)} - {_plain(each.ci_high)}]"
        if each.metric in _PER_SD:
            row[_PER_SD[each.metric]] = value
        else:
            row["Other metric(s)"] = "; ".join(
                filter(None, [row["Other metric(s)"], f"{_OTHER_METRICS[each.metric]} = {value}"])
            )
    return pd.DataFrame(list(rows.values()), columns=CATALOG_COLUMNS)


def _plain(value: float) -> str:
    """The Catalog's parser reads no exponent."""
    return f"{value:z.4f}".rstrip("0").rstrip(".")


def write_workbook(path: Path, sheets: Mapping[str, pd.DataFrame]) -> None:
    """Write a sheet for each table. Text stays text, even if it looks like a formula or a link."""
    options = {"strings_to_formulas": False, "strings_to_urls": False}
    with pd.ExcelWriter(path, engine="xlsxwriter", engine_kwargs={"options": options}) as writer:
        writer.book.set_properties({"created": datetime(2000, 1, 1)})  # so that equal tables give equal files
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name, index=False, freeze_panes=(1, 0))
            writer.sheets[name].autofit(400)
