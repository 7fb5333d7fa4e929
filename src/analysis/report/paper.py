"""What a journal asks for, made from published tables: a checklist, the PGS Catalog's metrics and a workbook."""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.report.names import score_name
from analysis.report.text import listed

# The tables that a paper draws on, each with the stage that publishes it and what it holds.
PAPER_TABLES = {
    "table_1": ("phenotypes", "The people, with and without each disease"),
    "phenotype_definitions": ("phenotypes", "How each outcome is defined"),
    "phenotype_flow": ("phenotypes", "Who was left out, step by step"),
    "phenotype_counts": ("phenotypes", "Cases and controls by split and ancestry"),
    "phenotype_risk_factors": ("phenotypes", "When each risk factor was taken"),
    "data_variant_filters": ("data", "Quality control of variants"),
    "ancestry_splits": ("ancestry", "People by ancestry and split"),
    "gwas_summary": ("gwas", "The study's own GWAS"),
    "meta_sets": ("meta_analysis", "The discovery sets"),
    "methods_fits": ("methods", "The fits of each method"),
    "scoring_coverage": ("scoring", "The share of each score's variants that was found"),
    "scoring_normalisation": ("scoring", "How each score was normalised"),
    "scoring_by_ancestry": ("scoring", "Each score's distribution by ancestry"),
    "leading_scores": ("ensemble", "The accuracy of each trait's leading score"),
    "ensemble_shares": ("ensemble", "Each score's part in the ensemble"),
    "portability_by_ancestry": ("portability", "Accuracy by ancestry"),
    "portability_by_cohort": ("portability", "Accuracy in outside cohorts"),
    "risk_model_features": ("risk_models", "What each risk model knows"),
    "risk_ladder": ("risk_models", "Each risk model's AUC"),
    "risk_gains": ("risk_models", "The gain in AUC from each kind of feature"),
    "risk_calibration": ("risk_models", "The calibration of the full model"),
    "risk_absolute": ("risk_models", "The chance of being a case, by age and percentile"),
    "risk_decisions": ("risk_models", "Decision curves"),
    "added_value": ("risk_models", "Gains over the clinical score, calibration and IDI"),
    "added_value_moves": ("risk_models", "NRI and gains in net benefit over the clinical score"),
    "added_value_reclassification": ("risk_models", "Reclassification tables"),
    "survival_flow": ("survival", "Who was at risk, and how follow-up ended"),
    "survival_leading": ("survival", "Hazard ratios, C and the AUC at the horizon"),
    "survival_c_differences": ("survival", "Paired differences in C"),
    "survival_proportional_hazards": ("survival", "Checks of proportional hazards"),
    "survival_bands": ("survival", "Hazard ratios by band of the score"),
    "survival_incidence": ("survival", "Cumulative incidence by band and year"),
    "survival_risks": ("survival", "Absolute risk over the horizon"),
    "survival_calibration": ("survival", "The calibration of that risk"),
    "deciles": ("subgroups", "Each decile against the middle two"),
    "subgroups": ("subgroups", "The effect per SD in each subgroup"),
    "subgroup_interactions": ("subgroups", "Tests of interaction"),
    "prediction_intervals": ("subgroups", "Prediction intervals by ancestry and sex"),
    "diagnostic_test": ("diagnostic_test", "The yes/no test at each cut-off"),
    "agreement": ("agreement", "Agreement between scores about one person"),
}
_CONTENTS = {name: content for name, (_, content) in PAPER_TABLES.items()} | {
    "methods": "The methods text",
    "references": "The papers that it cites",
    "prs_rs_checklist": "The PRS-RS checklist",
    "pgs_catalog_metrics": "Performance metrics, in the columns of the PGS Catalog's template",
    "performance": "Every measure of every score, by cohort, split and ancestry",
}
FILLED, IN_PART, OPEN = "filled in", "in part", "for the authors"
# The items of PRS-RS (Wand et al., Nature 2021), each with the tables that answer it and what only the authors know.
_ITEMS = {
    "Study type": ("", "Any PGS Catalog IDs."),
    "Risk model purpose and predicted outcome": ("phenotype_definitions", "The intended use, and in whom."),
    "Study design and recruitment": (
        "phenotype_flow ancestry_splits survival_flow",
        "How, where and when people were recruited.",
    ),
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
    "Integrated risk model(s) description and fitting": ("risk_model_features risk_ladder", ""),
    "PRS distribution": ("scoring_normalisation scoring_by_ancestry", ""),
    "Risk model predictive ability": ("leading_scores deciles performance", ""),
    "Risk model discrimination": ("leading_scores risk_ladder survival_leading added_value", ""),
    "Risk model calibration": ("risk_calibration survival_calibration", ""),
    "Subgroup analyses": ("portability_by_ancestry subgroups subgroup_interactions", "Which were planned."),
    "Risk model interpretation": (
        "risk_gains added_value added_value_moves risk_decisions",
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
    "Integrated risk model(s) description and fitting",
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
    "c_index": "C-index of the adjusted score among people of one age",
    "auc_at_horizon": "AUROC of the adjusted score at the horizon",
    "r2": "R2 beyond the covariates",
    "nagelkerke_r2": "Nagelkerke R2 beyond the covariates",
    "liability_r2": "Liability R2 beyond the covariates",
}
_PER_SD = {"hr_per_sd": "Hazard Ratio (HR)", "or_per_sd": "Odds Ratio (OR)"}
_OF_FOLLOW_UP = ("hr_per_sd", "c_index", "auc_at_horizon")  # These leave out prevalent cases: another sample set.
_KEYS = ["trait", "cohort", "split", "group", "score"]
_RESULT = ["estimate", "ci_low", "ci_high"]
_ADJUSTED = "; adjusted for "  # in an outcome's definition
PERFORMANCE_COLUMNS = [*_KEYS, "discovery", "metric", *_RESULT, "n", "cases"]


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

    def distinct(table: str, column: str, judged_by: str = "") -> list[str]:
        rows = tables.get(table, pd.DataFrame()).reindex(columns=list({column, judged_by or column}))
        return list(rows.dropna()[column].astype(str).unique())

    def said(*parts: tuple[str, Any]) -> str:
        """Join the sentences that have evidence, each filled in with it."""
        return " ".join(
            sentence.format(listed(found) if isinstance(found, list) else "") for sentence, found in parts if found
        )

    fits = tables.get("methods_fits", pd.DataFrame(columns=["status", "score"]))
    methods = [score_name(name) for name in fits.loc[fits["status"] == "fitted", "score"].unique()]
    ensemble, ladder, cox, clinical = (
        distinct(name, "trait", column)
        for name, column in (
            ("ensemble_shares", "trait"),
            ("risk_ladder", "estimate"),
            ("survival_leading", "estimate"),
            ("added_value", "estimate"),
        )
    )
    outcomes = tables["phenotype_definitions"].itertuples()
    defined = dict.fromkeys(f"{row.trait}: {row.definition.partition(_ADJUSTED)[0]}." for row in outcomes)
    factors = list(dict.fromkeys(name.partition(": ")[0] for name in distinct("phenotype_risk_factors", "factor")))
    answers = {
        "Study type": "Development and validation." if methods or ensemble else "Validation of existing scores.",
        "Risk model purpose and predicted outcome": said(("Scores predict {}.", distinct("performance", "trait"))),
        "Study design and recruitment": said(
            ("Scores were evaluated in {}.", distinct("performance", "cohort")), ("There is follow-up for {}.", cox)
        ),
        "Ancestry": said(("The groups are {}.", distinct("ancestry_splits", "group"))),
        "Genetic data": said(("{}.", [f"{name} ({build or 'no build stated'})" for name, build in builds.items()])),
        "Non-genetic variables": said(("The risk factors are {}.", factors), ("{} has a clinical score.", clinical)),
        "Outcome of interest": " ".join(defined),
        "Missing data": said(
            ("People without an outcome or a score are left out of that analysis.", True),
            (
                "A missing risk factor gets its expected value.",
                "imputed" in str(distinct("risk_model_features", "note")),
            ),
            (
                "A missing clinical score is multiply imputed.",
                clinical and tables["added_value"]["people_imputed"].any(),
            ),
        ),
        "Polygenic risk score construction and estimation": said(
            ("Weights were fitted with {}.", methods), ("Scores were combined in an ensemble for {}.", ensemble)
        ),
        "Risk model type": said(
            ("Logistic regression for {}.", ladder), ("Cox regression, with age as the time scale, for {}.", cox)
        ),
        "Integrated risk model(s) description and fitting": said(
            ("An elastic net, fitted on training people, of: {}.", distinct("risk_model_features", "features")[:1])
        ),
        "PRS distribution": said(("Scores are normalised by: {}.", distinct("scoring_normalisation", "method"))),
        "Subgroup analyses": said(("Interactions were tested with {}.", distinct("subgroup_interactions", "factor"))),
    }
    return {item: answer for item, answer in answers.items() if answer}


def own_covariates(definitions: pd.DataFrame) -> dict[tuple[str, str], str]:
    """Return the study's own covariates that each trait was really adjusted for in each cohort."""
    return {
        (row.trait, row.cohort): re.sub(r" \(\d+ levels\)", "", row.definition.partition(_ADJUSTED)[2])
        for row in definitions.itertuples()
    }


def catalog_metrics(tables: Mapping[str, pd.DataFrame], covariates: Callable[[str, str], str]) -> pd.DataFrame:
    """Lay out the accuracy of each main score in each set of people as the PGS Catalog's template has it.

    `covariates` names those of a trait in a cohort. The counts and digits are those that were published.
    """
    performance = tables.get("performance", pd.DataFrame(columns=PERFORMANCE_COLUMNS))
    known = performance[performance["discovery"] == "all"].dropna(subset=_RESULT)
    rows: dict[tuple, dict[str, str]] = {}
    for each in known[known["metric"].isin([*_PER_SD, *_OTHER_METRICS])].itertuples():
        followed = each.metric in _OF_FOLLOW_UP
        fixed = _catalog_row(each, each.split, each.group, covariates(each.trait, each.cohort), followed=followed)
        row = rows.setdefault((*(getattr(each, key) for key in _KEYS), followed), fixed)
        if each.metric in _PER_SD:
            row[_PER_SD[each.metric]] = _cell(each)
        else:
            named = f"{_OTHER_METRICS[each.metric]} = {_cell(each)}"
            row["Other metric(s)"] = "; ".join(filter(None, [row["Other metric(s)"], named]))
    return pd.DataFrame([*rows.values(), *_full_models(tables)], columns=CATALOG_COLUMNS)


def _full_models(tables: Mapping[str, pd.DataFrame]) -> Iterator[dict[str, str]]:
    """Yield the AUROC of each full risk model, and the C-index of each score together with the clinical score."""
    if "risk_ladder" in tables:
        rungs = (
            tables["risk_ladder"].query("model != 'covariates only'").drop_duplicates(["trait", "cohort"], keep="last")
        )
        for each in (
            rungs.merge(tables["risk_model_features"], on=["trait", "cohort"]).dropna(subset=_RESULT).itertuples()
        ):
            others = each.features.removeprefix("score").removeprefix(", ")
            yield _catalog_row(each, each.split, "all", others, followed=False) | {"AUROC": _cell(each)}
    if "added_value" in tables:
        for each in tables["added_value"].query("metric == 'c_with_score'").dropna(subset=_RESULT).itertuples():
            yield _catalog_row(each, "clinical", "all", "clinical score", followed=True) | {"C-index": _cell(each)}


def _catalog_row(each: Any, split: str, group: str, covariates: str, *, followed: bool) -> dict[str, str]:
    cases = "" if pd.isna(each.cases) else f", of whom {int(each.cases)} cases"
    return dict.fromkeys(CATALOG_COLUMNS, "") | {
        "Score Name/ID": f"{each.trait}_{each.score}",
        "Sample Set ID": f"{each.trait}_{each.cohort}_{split}_{group}" + "_followed" * followed,
        "Predicted Trait Name": "incident " * followed + each.trait,
        "Covariates included in model": covariates,
        "Additional test performance details": f"{int(each.n)} people{cases}; 95% intervals",
    }


def _cell(each: Any) -> str:
    return f"{_plain(each.estimate)} [{_plain(each.ci_low)} - {_plain(each.ci_high)}]"


def _plain(value: float) -> str:
    """The Catalog's parser reads no exponent."""
    return f"{value:z.4f}".rstrip("0").rstrip(".")


def write_workbook(path: Path, sheets: Mapping[str, pd.DataFrame]) -> None:
    """Write a list of contents, and a sheet for each table. Text stays text, even if it looks like a formula."""
    options = {"strings_to_formulas": False, "strings_to_urls": False}
    contents = pd.DataFrame({"sheet": list(sheets), "content": [_CONTENTS[name] for name in sheets]})
    with pd.ExcelWriter(path, engine="xlsxwriter", engine_kwargs={"options": options}) as writer:
        writer.book.set_properties({"created": datetime(2000, 1, 1)})  # so that equal tables give equal files
        for name, table in {"contents": contents, **sheets}.items():
            table.to_excel(writer, sheet_name=name, index=False, freeze_panes=(1, 0))
            writer.sheets[name].autofit(400)
        for row, name in enumerate(sheets, 1):
            writer.sheets["contents"].write_url(row, 0, f"internal:'{name}'!A1", string=name)
