"""The front page's table and paragraphs, made only of numbers that other pages have published."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from analysis.evaluation.benchmark import wrong_direction
from analysis.evaluation.ensemble import ENSEMBLE
from analysis.evaluation.performance import COLUMNS, NO_EFFECT
from analysis.evaluation.risk.models import COVARIATES
from analysis.evaluation.risk.validation import SCORE_GAIN
from analysis.evaluation.sample import EVERYONE
from analysis.privacy.tables import Gated
from analysis.report.show import Show
from analysis.report.text import Trusted

_INTERVAL = ["estimate", "ci_low", "ci_high"]
_KEYS = ["trait", "cohort", "split", "group", "discovery", "score"]
_NAMED = 3  # more traits than this are summed up by their range
_ROLES = {"development": "to develop and test scores", "discovery": "for GWAS alone", "external": "as an outside check"}
_ANCESTRIES = {
    "AFR": "African",
    "AMR": "admixed American",
    "CSA": "Central and South Asian",
    "EAS": "East Asian",
    "EUR": "European",
    "MID": "Middle Eastern",
    "SAS": "South Asian",
}
_MEASURES = {
    "auc": "The score alone has an AUC of",
    "or_per_sd": "The odds ratio per SD is",
    "r2": "The variance that the score explains beyond the covariates (R²) is",
}


def spelled_out(groups: Collection[str]) -> str:
    """Return a key to those of the usual ancestry labels that are among these."""
    known = [f"{group}, {name}" for group, name in _ANCESTRIES.items() if group in set(groups)]
    return f"{'; '.join(known)}." if known else ""


def predicted_traits(leading: pd.DataFrame) -> pd.Series:
    """Return the trait of each row whose whole interval lies above no effect."""
    signed = leading[leading["metric"].isin(["auc", "r"])]
    return signed.loc[signed["ci_low"] > signed["metric"].map(NO_EFFECT).astype(float), "trait"]


@dataclass(frozen=True)
class Findings:
    """Each paragraph is Markdown, and is empty if the study has nothing to say there.

    `published` takes a stage and the name of its table. `home` is the development cohort, if there is one.
    """

    published: Callable[[str, str], pd.DataFrame | None]
    show: Show
    home: str

    def _table(self, stage: str, name: str, *columns: str, **equal_to: Any) -> pd.DataFrame:
        found = self.published(stage, name)
        if found is None:
            return pd.DataFrame(columns=list(dict.fromkeys([*columns, *equal_to])))
        return _where(pd.DataFrame(found), **equal_to)

    @cached_property
    def _leading(self) -> pd.DataFrame:
        return self._table("ensemble", "leading_scores", *COLUMNS)

    @cached_property
    def leading(self) -> pd.DataFrame:
        """Each metric of each trait's leading score, among everyone in the development cohort."""
        return _where(self._leading, cohort=self.home, group=EVERYONE)

    @cached_property
    def predicted(self) -> list[str]:
        return list(predicted_traits(self.leading))

    @cached_property
    def _main(self) -> pd.DataFrame:
        """The AUC for a disease, and R² for a measured trait."""
        rows = self._leading
        diseases = rows["trait"].isin(_where(rows, metric="auc")["trait"])
        return rows[rows["metric"] == np.where(diseases, "auc", "r2")]

    @cached_property
    def _gains(self) -> pd.DataFrame:
        return self._table("risk_models", "risk_gains", "trait", "cohort", *_INTERVAL, step=SCORE_GAIN)

    def headline(self) -> Gated:
        """Return a row for each trait, cohort and ancestry, with a column for each measure of the leading score."""
        measures = {
            "auc": _where(self._main, metric="auc"),
            "r2": _where(self._main, metric="r2"),
            "or_per_sd": _where(self._leading, metric="or_per_sd"),
            "hr_per_sd": self._table("survival", "performance", *COLUMNS, metric="hr_per_sd"),
            "auc_gain": self._gains.drop(columns="split", errors="ignore").assign(group=EVERYONE),
        }
        table = self._main[[*_KEYS, "n", "cases", "note"]]
        for name, rows in measures.items():
            if len(rows := rows.dropna(subset="estimate")):
                ends = dict(zip(_INTERVAL, (name, f"{name}_low", f"{name}_high"), strict=True))
                rows = rows.filter([*_KEYS, *_INTERVAL]).rename(columns=ends)
                table = table.merge(rows, how="left")
        return Gated.of(table[[*table.columns.drop("note"), "note"]], ["n", "cases"])

    def question(self, traits: Collection[str], scores: pd.DataFrame) -> Trusted:
        """Say what was asked, and of which `scores`."""
        scores = scores.reindex(columns=["score", "origin", "part_of"])
        fitted = ~scores["origin"].isin(["weights", "table"])
        methods = scores.loc[fitted & scores["part_of"].isna(), "score"].nunique()
        gwas = len(self._table("meta_analysis", "meta_studies", used=True))
        sources = [f"scores fitted by {_some(methods, 'method')} to {gwas:,} GWAS"] * bool(methods)
        sources += [_some((~fitted).sum(), "imported score")] * bool((~fitted).any())
        if not sources:
            return self.show.words("Who is in this study? It has no polygenic score.")
        has = " The study has " + ", and ".join(sources) + "."
        if len(self.leading):
            asked = "How well do polygenic scores predict {traits}, and in whom?" + has
            traits = self.leading["trait"].unique()
        elif self.home:
            asked = "What are these people's polygenic scores for {traits}?" + has
            asked += " It has no outcome to test them on, so it cannot say how well they predict."
        else:
            asked = "Which weights do the GWAS of {traits} give?" + has + " It has no cohort, so none was tested."
        return self.show.words(asked, traits=list(traits))

    def people(self) -> Trusted:
        cohorts = self._table("data", "data_cohorts", "cohort", "role", "n")
        if cohorts.empty:
            return Trusted()
        cohorts = cohorts.sort_values("role", key=lambda roles: roles.map(list(_ROLES).index), kind="stable")
        sizes = list(map(self.show.count, cohorts["n"], cohorts["cohort"], strict=True))
        rows = cohorts.assign(size=pd.Series(sizes, cohorts.index, object), use=cohorts["role"].map(_ROLES))
        return _joined(self.show.phrases("**{size}** in {cohort}" + " ({use})" * (len(rows) > 1), rows) + ".")

    def advice(self, recommended: pd.DataFrame, *, has_weights: bool) -> Trusted:
        """Say which score to use, from the table `recommended`."""
        words, overall, said = self.show.words, _where(recommended, group=EVERYONE), []
        choices = overall["score"].value_counts().index
        for score in choices[:_NAMED]:
            rows = _where(overall, score=score)
            reasons = rows.groupby("reason", sort=False)["trait"].agg(list).reset_index().to_dict("records")
            named = {"": "none", ENSEMBLE: "the **ensemble**, which can combine several scores"}
            traits = "every trait" if len(rows) == len(overall) > 1 else "{trait}"
            sentence = f"For {traits}, {named.get(score, '**{score}**')}" + (
                ": {reason}." if len(reasons) == 1 else "."
            )
            said.append(words(sentence, trait=rows["trait"], score=score, reason=reasons[0]["reason"]))
            if len(reasons) > 1:
                said += [words("For {trait}, {reason}.", **row) for row in reasons[:_NAMED]]
        if len(choices) > _NAMED:
            said.append(Trusted("The table of scores to use has the other traits."))
        if len(groups := sorted({*recommended["group"]} - {EVERYONE})):
            said.append(self.show.words("There are also weights made for {group}.", group=groups))
        return _joined(*said, "The files are in [weights/](../report/tables.html#weight-files)." * has_weights)

    def accuracy(self) -> Trusted:
        """Say how well the leading scores predict among everyone."""
        words, main = self.show.words, _where(self._main, cohort=self.home, group=EVERYONE)
        said, others = [], main[~main["trait"].isin(self.predicted)]
        measured = pd.concat([main, _where(self.leading, metric="or_per_sd")]).dropna(subset="estimate")
        for metric, lead in _MEASURES.items():
            if len(rows := _where(measured[measured["trait"].isin(self.predicted)], metric=metric)):
                said.append(f"{lead} {self._by_trait(rows)}.")
        if len(traits := others.dropna(subset="estimate")["trait"]):
            said.append(words("For {traits}, **the leading score is not shown to predict**.", traits=traits))
        if len(traits := others.loc[others["estimate"].isna(), "trait"]):
            said.append(words("For {traits}, there is no estimate: the table says why.", traits=traits))
        return _joined(*said)

    def by_ancestry(self) -> Trusted:
        """Say in which ancestries they predict, with the numbers if there is one trait."""
        rows = _where(self._leading, cohort=self.home)
        rows = rows[rows["trait"].isin(self.predicted) & rows["metric"].isin(["auc", "r"])]
        rows = rows[rows["group"] != EVERYONE]
        if rows["group"].nunique() < 2:
            return Trusted()
        measured = rows.dropna(subset="estimate")
        shown = measured.assign(shown=measured.index.isin(predicted_traits(measured).index))
        tally = shown.groupby("group")["shown"].agg(shown="sum", traits="size").sort_values("shown", ascending=False)
        unsure, said = tally.index[tally["shown"] < tally["traits"]], []
        if len(self.predicted) == 1 and len(measured):
            main = _where(self._main, cohort=self.home, trait=self.predicted[0])
            main = main[main["group"].isin(measured["group"])]
            name = "AUC" if main["metric"].iloc[0] == "auc" else "R²"
            said.append(f"The {name} is {self.show.phrases('{interval} in {group}', main)}.")
            said += [self.show.words("It is not shown to predict in {group}.", group=unsure)] * bool(len(unsure))
        elif len(measured):
            each = self.show.phrases("{shown} of {traits} in {group}", tally.reset_index())
            said.append(f"Of the traits that could be measured, it is shown to predict {each}.")
            said.append("The figure says how well.")
        if lacking := [group for group in rows["group"].unique() if group not in {*measured["group"]}]:
            said.append(self.show.words("These groups are too small to tell: {group}.", group=lacking))
        return _joined(*said)

    def added_value(self) -> Trusted:
        """Say what the score adds to a model of all else that is known, and to a clinical score."""
        gains = _where(self._gains, cohort=self.home).dropna(subset="estimate")
        models = self._table("risk_models", "risk_model_features", "trait", "score", "features", cohort=self.home)
        said: list[str] = []
        if len(gains := gains[gains["trait"].isin(self.predicted)]):
            used = [each.split(", ") for each in models.loc[models["trait"].isin(gains["trait"]), "features"]]
            used = [["ancestry" if "ancestry" in name or name == "PCs" else name for name in each] for each in used]
            known = list(dict.fromkeys(name for each in sorted(used, key=len, reverse=True) for name in each[1:]))
            where = ", where a trait has them" * any({*each} < {"score", *known} for each in used)
            sentence = "To a model of {known}" + where + ", the score adds an AUC of {gains}."
            said.append(self.show.words(sentence, known=known, gains=self._by_trait(gains)))
        if len(gains) == 1:
            ladder = self._table("risk_models", "risk_ladder", cohort=self.home, trait=gains["trait"].item())
            without, rungs = ladder["model"] == COVARIATES, ladder["estimate"]
            ends = {"before": rungs[without].item(), "after": rungs[~without].iloc[-1]}
            said.append(self.show.words("That takes it from {before:.3f} to {after:.3f}.", **ends))
        columns = ["trait", "score", *_INTERVAL]
        clinical = self._table("risk_models", "added_value", *columns, cohort=self.home, metric="auc_gain")
        clinical = clinical.dropna(subset="estimate").merge(models[["trait", "score"]])
        if len(clinical := clinical[clinical["trait"].isin(self.predicted)]):
            said.append(f"To the clinical score, it adds an AUC of {self._by_trait(clinical)}.")
        return _joined(*said)

    def agreement(self) -> Trusted:
        wanted = {"cohort": self.home, "group": EVERYONE, "score_set": "headline", "metric": "icc"}
        icc = self._table("agreement", "agreement", "trait", *_INTERVAL, **wanted).dropna(subset="estimate")
        which = "Scores that are not shown to be worse than the best" if len(self.leading) else "The scores"
        if len(self.leading):
            icc = icc[icc["trait"].isin(self.predicted)]
        if icc.empty:
            return Trusted()
        return _joined(f"{which} agree about a person with an ICC of {self._by_trait(icc)}, where 1 is full agreement.")

    def cautions(self, scores: pd.DataFrame, *, simulated: bool = False) -> Trusted:
        """List what could make the findings wrong or incomplete, the gravest first."""
        named, said = self.show.phrases, []
        columns = ["trait", "cohort", "column", "score", "share_of_score"]
        batches = self._table("benchmark", "benchmark_confounders", *columns).dropna(subset="share_of_score")
        if len(batches):
            each = "{column} explains {share_of_score:.0%} of {score} ({trait}, in {cohort})"
            said.append(
                f"**A batch may explain a score.** The column {named(each, batches, most=_NAMED)}, and goes with the "
                "outcome too. If it is a site or a batch, list it under `covariates`."
            )
        scores = scores.reindex(columns=["trait", "score", "part_of", "overlap_declared"])
        undeclared = scores[scores["overlap_declared"].eq(False) & scores["part_of"].isna()]
        if len(undeclared := undeclared.drop_duplicates(["trait", "score"])) and len(self.leading):
            which = named("{score} ({trait})", undeclared) if len(undeclared) <= _NAMED else f"{len(undeclared)} scores"
            said.append(
                f"**Overlap is undeclared** for {which}. A score that was made from these same people looks better "
                "than it is: set `includes_cohorts`."
            )
        if len(turned := wrong_direction(self._table("benchmark", "performance", *COLUMNS))):
            which = named("{label} ({trait})", turned, most=_NAMED)
            said.append(f"**Running the wrong way:** {which}. Check the effect allele and the coding of the outcome.")
        dropped = self._table("scoring", "scoring_dropped", "trait", "score", "cohort", "reason")
        if len(dropped):
            within = (" in " + dropped["cohort"]).mask(dropped["cohort"] == EVERYONE, "")
            dropped = dropped.assign(within=within, reason=dropped["reason"].str.rstrip("."))
            which = named("{score} ({trait}{within}: {reason})", dropped, most=_NAMED)
            said.append(f"**Dropped:** {which}. See [scoring](08_scoring.ipynb).")
        if len(unused := self._table("meta_analysis", "meta_studies", "trait", "gwas", used=False)):
            which = named("{gwas} ({trait})", unused, most=_NAMED)
            said.append(f"**GWAS left out:** {which}. The [meta-analysis](05_meta_analysis.ipynb) says why.")
        if len(self.leading) and not said:
            said.append("No score was dropped or runs the wrong way, and overlap was declared for each.")
        if simulated:
            said.append(
                "**The data are simulated**, on a small genome. A real GWAS needs far more people to do as well, and "
                "nothing here is evidence about real people."
            )
        return Trusted("".join(f"\n- {each}" for each in said) if len(said) > 1 else "".join(said))

    def _by_trait(self, rows: pd.DataFrame) -> Trusted:
        """Give each trait's estimate, or else the lowest and the highest."""
        if len(rows) <= _NAMED:
            several = self._leading["trait"].nunique() != 1
            return self.show.phrases("{interval}" + " for {trait}" * several, rows)
        ends = rows.sort_values("estimate").iloc[[0, -1]]
        return _joined("between", self.show.phrases("{interval} for {trait}", ends))


def _where(table: pd.DataFrame, **equal_to: Any) -> pd.DataFrame:
    return table[(table[list(equal_to)] == pd.Series(equal_to)).all(axis=1)] if equal_to and len(table) else table


def _joined(*sentences: str) -> Trusted:
    return Trusted(" ".join(filter(None, sentences)))


def _some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
