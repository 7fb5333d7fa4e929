"""The words that a reader sees for our own column names and codes. A user's names stay as they were written."""

import re
from collections.abc import Collection

from analysis.methods.names import METHOD_TITLES

SCORE_COLUMNS = (
    "score",
    "scores",
    "other",
    "other_score",
    "best",
    "runner_up",
    "reference",
    "method",
    "rival",
    "same_as",
)
CODE_COLUMNS = ("metric", "quantity", "score_set", "explanation", "paper", "stage", "axis")
PROSE_COLUMNS = ("note", "reason", "detail", "this_run", "paragraph")
USERS_COLUMNS = ("trait", "cohort", "group", "ancestry", "discovery", "study", "gwas", "level", "factor", "feature")

_CODES = {
    "auc": "AUC",
    "auc_unadjusted": "AUC, unadjusted",
    "beta_per_sd": "β per SD",
    "or_per_sd": "OR per SD",
    "hr_per_sd": "HR per SD",
    "or_top20": "OR, top 20%",
    "c_index": "C-index",
    "r2": "R²",
    "liability_r2": "liability R²",
    "nagelkerke_r2": "Nagelkerke's R²",
    "scaled_brier": "scaled Brier score",
    "in_the_large": "calibration in the large",
    "light_kappa": "Light's κ",
    "any_top": "top by any score",
    "all_top": "top by all scores",
    "top_and_bottom": "both top and bottom",
    "auc_clinical": "AUC, clinical",
    "auc_gain": "gain in AUC",
    "auc_with_score": "AUC, with the score",
    "c_clinical": "C, clinical",
    "c_with_score": "C, with the score",
    "c_gain": "gain in C",
    "slope_clinical": "calibration slope, clinical",
    "slope_with_score": "calibration slope, with the score",
    "observed_over_expected_clinical": "observed / expected, clinical",
    "observed_over_expected_with_score": "observed / expected, with the score",
    "net_benefit_gain": "gain in net benefit",
    "rg": "genetic correlation",
    "all_of_us": "All of Us",
    "meta_analysis": "meta-analysis",
}
_HEADINGS = {
    "n": "People",
    "n_eff": "Effective N",
    "median_n_eff": "Median effective N",
    "n_scores": "Scores",
    "in_headline": "In the headline set",
    "p": "p",
    "p_value": "p",
    "q_value": "q",
    "p_one": "p, best against the rest",
    "p_two": "p, best two against the rest",
    "q_one": "q, best against the rest",
    "q_two": "q, best two against the rest",
    "sign_test_p": "p, sign test",
    "signed_rank_p": "p, signed ranks",
    "neg_log10_p": "−log₁₀ p",
    "tp": "True positives",
    "fp": "False positives",
    "fn": "False negatives",
    "tn": "True negatives",
    "chrom": "Chromosome",
    "pos": "Position",
    "alt_freq": "ALT frequency",
    "runner_up": "Runner-up",
    "other": "Against",
    "lambda_gc": "λ (GC)",
    "lambda": "λ",
    "rho": "ρ",
    "r": "r",
    "h2_liability": "h², liability",
    "cohens_d": "Cohen's d",
    "cv_accuracy": "Cross-validated accuracy",
    "percent_cases": "Cases (%)",
    "top": "Top (%)",
    "top_percent": "Top (%)",
    "window_kb": "Window (kb)",
    "people_female": "Women",
    "per_sd": "Effect per SD",
    "single": "Single-ancestry set",
    "multi": "Multi-ancestry set",
    "single_slope": "Slope, single-ancestry",
    "multi_slope": "Slope, multi-ancestry",
    "single_frequency": "Frequency, single-ancestry",
    "single_log_p": "−log₁₀ p, single-ancestry",
    "multi_log_p": "−log₁₀ p, multi-ancestry",
    "ancestry_log_p": "−log₁₀ p, this ancestry",
    "median_r_same": "Median r, if the same",
    "median_r_different": "Median r, if different",
    "one_of_two": "One of two winners",
    "carriers_share": "Carriers' share of cases",
    "carriers_per_100": "Cases per 100 carriers",
    "top_share": "Top group's share of cases",
    "top_per_100": "Cases per 100 in the top group",
    "by_rsid": "By rsID",
    "cross_ancestry_rg": "Genetic correlation across ancestries",
}
_PATTERNS = {
    r"rope_([\d.]+)": r"within ±\1",
    r"probability_rope_([\d.]+)": r"chance within ±\1",
    r"kappa_([\d.]+)": r"κ at percentile \1",
    r"prop_(.+)": r"share \1",
    r"icc_([A-Z].*)": r"ICC, \1",
    r"pc(\d+)": r"PC\1",
}
_PART = re.compile(rf"({'|'.join(METHOD_TITLES)}|ensemble)_([A-Z][A-Za-z]+|admixed|all)")  # one ancestry's weights
_SCORE_IN_PROSE = re.compile(
    rf"`[^`]*`|joint (?!for |and |alone)\w|(?<![\w.-])(?:{_PART.pattern}|{'|'.join(METHOD_TITLES)})(?![\w/-]|\.\w)"
)
_CAPITALS = "auc ci cv dor gwas hr icc id idi ld maf n npv nri pc ppv prs qc sd se"
_WORDS = {word: word.upper() for word in _CAPITALS.split()} | {
    "pcs": "PCs",
    "fst": "Fst",
    "h2": "h²",
    "r2": "R²",
    "chi2": "χ²",
    "kappa": "κ",
}


def _code(code: str) -> str:
    for pattern, words in _PATTERNS.items():
        if match := re.fullmatch(pattern, code):
            return match.expand(words)
    if re.fullmatch(r"[a-z][a-z0-9_]*", code):
        return _CODES.get(code) or " ".join(_WORDS.get(word, word) for word in code.split("_"))
    return code


def score_name(label: str) -> str:
    """Return a score, `DISCOVERY/SCORE` or a list of them, with each method under its published name.

    No supplied score may take a method's name, so these are always ours.
    """
    parts = (each.rpartition("/") for each in label.split(", "))
    return ", ".join(discovery + slash + _title(name) for discovery, slash, name in parts)


def _title(score: str) -> str:
    if part := _PART.fullmatch(score):
        return f"{_title(part[1])} ({'pooled' if part[2] == 'all' else part[2]})"
    return METHOD_TITLES.get(score, score)


def prose(text: str, own: Collection[str]) -> str:
    """Return a note with its methods under their published names. Code, file names and "a joint model" stay."""
    return _SCORE_IN_PROSE.sub(lambda word: word[0] if word[0] in own else _title(word[0]), text)


def value_name(column: str, value: str) -> str:
    """Return the words for a cell of this column. Only columns of scores and of our codes are respelled."""
    return score_name(value) if column in SCORE_COLUMNS else _code(value) if column in CODE_COLUMNS else value


def label_name(label: str, own: Collection[str]) -> str:
    """Return the words for a label whose column is not known, such as a tick's: a method's or a metric's name."""
    if label in own:
        return label
    if marked := re.fullmatch(r"(.+)( [*†]| \(.*\))", label):
        return label_name(marked[1], own) + marked[2]
    if ": " in label:
        trait, _, score = label.rpartition(": ")
        return f"{trait}: {label_name(score, own)}"
    is_code = label in _CODES or re.fullmatch(r"rope_[\d.]+|icc|h2", label)
    return _code(label) if is_code else score_name(label)


def heading(column: str, own: Collection[str] = ()) -> str:
    """Return the heading of a column, unless it is one of the user's `own` names."""
    if column in own:
        return column
    if (title := score_name(column)) != column or column in METHOD_TITLES:
        return title
    words = _HEADINGS.get(column) or _code(column)
    return words[0].upper() + words[1:] if re.match(r"[a-z]{2}[a-z]*\b", words) else words
