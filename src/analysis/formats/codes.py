"""This module reads how people write sex and yes-or-no outcomes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.formats.cells import bad_value, by_distinct

YES = ("1", "yes", "y", "true", "t", "case", "affected")
NO = ("0", "no", "n", "false", "f", "control", "unaffected")
PLINK_MISSING = "-9"
_MALE = ("m", "male", "man", "xy", "1", "8507", "45880669")  # The long numbers are OMOP's concepts.
_FEMALE = ("f", "female", "woman", "w", "xx", "2", "8532", "45878463")
_UNKNOWN_SEX = (
    r"-[139]|u|x|\?|unk.*|other|intersex|none.*|not .*|no matching.*|(i )?prefer not.*|pmi[:_].*|missing|skip|"
    r"do not know|non.?binary|transgender|additional options"
)
_QUESTION = r"^((sex ?at ?birth|gender ?identity)[:_ ]*)+"  # All of Us repeats it before some answers.
# UK Biobank's small negative numbers, PLINK's -9, All of Us's ten million, and the runs of digits of surveys.
_MISSING_CODES = (
    -1, -2, -3, -7, -8, -9, -10, -11, -13, -17, -21, -23, -27, -77, -88, -99, -121, -313, -818, -888, -999, -9999,
    -99999, 77, 88, 98, 99, 99.9, 777, 888, 997, 998, 999, 999.9, 7777, 8888, 9998, 9999, 99999, 999999, 10_000_000,
)  # fmt: skip
_FEWEST_OTHERS = 10


def code_text(values: pd.Series) -> pd.Series:
    """Spell each code one way: in lower case, and 1 for 1.0 or 1,00."""
    return by_distinct(
        values, lambda cells: cells.astype("str").str.lower().str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)
    )


def sex_codes(values: pd.Series, path: Path) -> pd.Series:
    """Return 1 for male and 0 for female. Among numbers 1 is male, and 0 is female unless there is a 2."""
    text = by_distinct(code_text(values), lambda cells: cells.str.replace(_QUESTION, "", regex=True))
    male, female = text.isin(_MALE), text.isin(_FEMALE) | ((text == "0") & ~(text == "2").any())
    unknown = text.isna() | (text == "0") | text.str.fullmatch(_UNKNOWN_SEX)
    if (bad := ~(male | female | unknown)).any():
        raise bad_value(path, values, bad, "which is not a sex; write M or F, or leave the cell empty")
    return male.astype(float).where(male | female)


def refuse_missing_codes(values: pd.Series, path: Path, fix: str) -> None:
    """Refuse numbers that stand for "missing": the usual codes, where they lie apart from all the other values.

    A negative code lies apart if no other value is negative. Any code does if it is further from the other values
    than they are from one another, or ten times that if only one person has it.
    """
    counts = values[values.isin(_MISSING_CODES)].value_counts()
    if counts.empty or (rest := values[~values.isin(_MISSING_CODES)].dropna()).empty:
        return
    low, high = rest.min(), rest.max()
    # A scale such as -1, 0, 1, or one that runs on through -1 and -2, has no code among its small negative values.
    signed = values.max() == -values.min() or (low == 0 and {-1, -2} <= set(counts.index))
    suspects = []
    for code, count in counts.items():
        gap, spread = max(low - code, code - high), high - low
        apart = len(rest) >= _FEWEST_OTHERS and gap > spread * (1 if count > 1 else 10)
        if (code < 0 <= low and not signed) or apart:
            suspects.append(code)
    if suspects:
        codes = ", ".join(f"{code:.10g}" for code in sorted(suspects))
        problem = f"which looks like a code for missing, as the other values run from {low:.4g} to {high:.4g}"
        raise bad_value(path, values, values.isin(suspects), f"{problem}; {fix} (found: {codes})")


def yes_no(
    values: pd.Series,
    path: Path,
    *,
    plink: bool = False,
    cases: Sequence[str] = (),
    controls: Sequence[str] = (),
    missing: Sequence[str] = (),
    fix: str = "write 1 for yes and 0 for no, and leave unknown cells empty",
) -> pd.Series:
    """Return 1, 0 or NaN. Undeclared, 1 and 2 mean control and case only in PLINK's own files."""
    text = code_text(values)
    yes, no, unknown = (set(code_text(pd.Series(list(codes), dtype="str"))) for codes in (cases, controls, missing))
    if plink:
        unknown |= {PLINK_MISSING, "na", "nan"} - yes - no
    if not cases and plink and (text == "2").any() and "2" not in unknown:
        yes, no, unknown = {"2"}, {"1"}, unknown | {"0"}
    elif not cases:
        yes, no = set(YES) - unknown, set(NO) - unknown
    if (bad := text.notna() & ~text.isin(yes | no | unknown)).any():
        one_two = not cases and set(text.dropna()) - {PLINK_MISSING} <= {"0", "1", "2"} and (text[bad] == "2").any()
        problem = "and in a 1/2 column either could mean yes" if one_two else "which is not a known code for yes or no"
        raise bad_value(path, values, (text == "2") if one_two else bad, f"{problem}; {fix}")
    return pd.Series(np.select([text.isin(yes), text.isin(no)], [1.0, 0.0], np.nan), values.index)
