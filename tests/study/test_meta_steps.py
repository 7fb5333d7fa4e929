"""The rules of the meta-analysis on made-up GWAS files."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support.notebook_cells import run_cells, shared_defaults

import prsbook as prs
from analysis.formats import read_sumstats
from analysis.formats.p_values import neg_log10_p
from analysis.runtime.errors import InputError
from analysis.study.model import Study
from analysis.study.steps.meta_analysis import gwas_problems, gwas_summary

M = 1000
_rng = np.random.default_rng(0)
VARIANTS = pd.DataFrame(
    {
        "variant": 2 * np.arange(M),
        "chrom": np.repeat(["1", "2"], M // 2),
        "pos": 100_000 * (1 + np.arange(M) % (M // 2)),
        "rsid": [f"rs{number}" for number in range(M)],
        "ref": "A",
        "alt": "G",
        "alt_freq": _rng.uniform(0.1, 0.9, M),
    }
)
EFFECTS = _rng.normal(0, 0.15, M) * (_rng.random(M) < 0.1)


def table_of(seed, n=10_000, sd=1.0, swapped=False):
    """With `sd` 2, the effects are log odds and `n` is effective."""
    frequency = VARIANTS["alt_freq"]
    se = sd / np.sqrt(2 * frequency * (1 - frequency) * n)
    beta = sd * EFFECTS + se * np.random.default_rng(seed).standard_normal(M)
    table = VARIANTS[["chrom", "pos", "rsid"]].assign(
        effect_allele="G", other_allele="A", beta=beta, se=se, n=n, eaf=frequency
    )
    return table.assign(effect_allele="A", other_allele="G", beta=-beta, eaf=1 - frequency) if swapped else table


@pytest.fixture
def study_with(tmp_path):
    def make(entries, kind="quantitative", genotyped=True, trait=None, **settings):
        gwas = []
        for name, entry in entries.items():
            table, keys = entry if isinstance(entry, tuple) else (entry, {})
            table.to_csv(tmp_path / f"{name}.tsv", sep="\t", index=False)
            gwas.append({"file": tmp_path / f"{name}.tsv", "ancestry": "EUR"} | keys)
        cohorts = {"own": {"genotypes": "own.bed"}, "other": {"role": "external"}} if genotyped else {}
        outcome = {"column": "y"} if genotyped else {}
        traits = {"t": {"kind": kind, "gwas": gwas} | outcome | (trait or {})}
        return Study.model_validate({"name": "s", "cohorts": cohorts, "traits": traits} | settings)

    return make


@pytest.fixture
def analyse(tmp_path):
    """The notebook's steps, on a run whose cohort has `VARIANTS` and the given ancestries."""

    def steps(study, labels=("EUR",), artefacts=None, **parameters):
        tables = {"usable_variants": VARIANTS, "people": pd.DataFrame({"ancestry": labels})} | (artefacts or {})
        cells, place = run_cells("meta_analysis", study, tmp_path, tables, **parameters), tmp_path.joinpath
        sets = cells.described.dropna(subset="discovery").set_index(["discovery", "ancestry"])
        file, export = sets.loc[("all", "all"), ["file", "export"]]
        return SimpleNamespace(
            sets=sets,
            whole=sets.loc["all", "all"],
            discovery=tables["discovery"],
            shown=cells.sets,
            studies=cells.studies.set_axis([each.source.label for each in cells.analyses["t"].gwas]),
            statistics=pd.read_parquet(place("discovery_stats", file)) if pd.notna(file) else None,
            export=place(export) if pd.notna(export) else None,
        )

    return steps


def test_one_gwas_passes_through_unchanged(study_with, analyse):
    table = table_of(1)
    result = analyse(study_with({"a": table}))
    np.testing.assert_allclose(
        result.statistics[["beta", "se", "n", "eaf"]], table[["beta", "se", "n", "eaf"]], rtol=1e-6
    )
    assert result.statistics["variant"].tolist() == VARIANTS["variant"].tolist()


def test_pitfall_08_the_cohorts_orientation_is_kept(study_with, analyse):
    result = analyse(study_with({"a": table_of(1, swapped=True), "b": table_of(2, swapped=True)[::-1]})).statistics
    assert set(result["effect_allele"]) == {"G"}
    np.testing.assert_allclose(result["beta"], (table_of(1)["beta"] + table_of(2)["beta"]) / 2, atol=1e-7)
    np.testing.assert_allclose(result["eaf"], VARIANTS["alt_freq"], atol=1e-6)


def test_pitfall_06_effective_sizes_are_summed_and_a_total_n_is_noticed(study_with, analyse):
    counted = table_of(1, n=3600, sd=2).drop(columns="n"), {"cases": 1000, "controls": 9000}
    total = table_of(2, n=1900, sd=2).assign(n=10_000)
    result = analyse(study_with({"counted": counted, "total": total}, "binary"))
    assert result.whole["n_eff"] == pytest.approx(3600 + 1900, rel=0.01)
    assert "not the effective size" in result.studies.loc["total", "note"]


def test_pitfall_07_variants_of_few_people_are_withheld_from_the_methods(study_with, analyse):
    result = analyse(study_with({"large": table_of(1, n=40_000)[100:], "small": table_of(2, n=5000)[:-50]}))
    assert result.whole["low_n"] == 100
    assert result.statistics["n"].value_counts().to_dict() == {45_000: M - 150, 40_000: 50}
    assert len(read_sumstats(result.export)) == M


def test_pitfall_18_ld_follows_each_gwas_and_a_mixed_set_takes_its_largest(study_with, analyse):
    entries = {
        "a": table_of(1),
        "b": (table_of(2, n=8000), {"ancestry": "AFR"}),
        "c": (table_of(3, n=8000), {"ancestry": "AFR"}),
    }
    result = analyse(study_with(entries, trait={"discovery_sets": {"pair": {"studies": ["a", "b"]}}}))
    assert result.sets["ld"].to_dict() == {
        ("all", "all"): "AFR", ("all", "AFR"): "AFR", ("all", "EUR"): "EUR",
        ("pair", "all"): "EUR", ("pair", "AFR"): "AFR", ("pair", "EUR"): "EUR",
    }  # fmt: skip
    assert "LD is that of the largest" in result.whole["note"]


def test_a_file_without_ancestry_takes_the_cohorts_only_one(study_with, analyse):
    study = study_with({"a": (table_of(1), {"ancestry": None})})
    assert analyse(study, labels=["EAS", "unassigned"]).whole["ld"] == "EAS"
    assert analyse(study, labels=["unassigned"]).whole["ld"] == "all"
    with pytest.raises(InputError, match="Add `ancestry:`"):
        analyse(study, labels=["EAS", "EUR"])


def test_pitfall_27_declared_overlap_with_a_cohort(study_with, analyse):
    cohorts = {"inside": ["own"], "external": ["other"], "silent": None}
    result = analyse(
        study_with(
            {name: (table_of(len(name) + ord(name[1])), {"includes_cohorts": cohorts[name]}) for name in cohorts}
        )
    )
    assert result.studies["used"].tolist() == [False, True, True]
    assert "includes the development cohort" in result.studies.loc["inside", "note"]
    assert "not declared either way" in result.studies.loc["silent", "note"]
    assert (result.whole["includes_cohorts"], result.whole["overlap_declared"]) == (["other"], False)


def test_a_set_with_no_gwas_left_gets_a_note(study_with, analyse):
    result = analyse(study_with({"a": (table_of(1), {"includes_cohorts": ["own"]})}))
    assert result.discovery.empty
    assert result.shown["note"].tolist() == ["no GWAS is left in this set"]


def test_declared_overlap_reaches_se_and_n(study_with, analyse):
    result = analyse(study_with({"a": table_of(1), "copy": (table_of(1), {"overlaps": "a"})})).statistics
    np.testing.assert_allclose(result[["se", "n"]], table_of(1)[["se", "n"]], rtol=0.001)


def test_a_superseded_gwas_is_used_only_without_its_successor(study_with, analyse):
    entries = {"old": (table_of(1), {"superseded_by": "new"}), "new": table_of(2)}
    result = analyse(study_with(entries, trait={"discovery_sets": {"early": {"studies": ["old"]}}}))
    assert (result.whole["studies"], result.sets.loc[("early", "all"), "studies"]) == (["new (EUR)"], ["old (EUR)"])


@pytest.mark.parametrize(
    ("size_rules", "used"),
    [("if_others_pass", [True, False, False, True]), ("always", [True, False, False, False]), ("never", [True] * 4)],
)
def test_size_rules(study_with, analyse, size_rules, used):
    entries = {"full": table_of(1), "few": table_of(2)[::5], "one_chromosome": table_of(3)[: M // 2]}
    study = study_with(entries | {"alone": (table_of(4)[::5], {"ancestry": "AFR"})})
    assert analyse(study, size_rules=size_rules, min_variants=300).studies["used"].tolist() == used


def test_a_mislabelled_study_is_left_out(study_with, analyse):
    reversed_labels = table_of(3).assign(effect_allele="A", other_allele="G")
    outvoted = analyse(study_with({"a": table_of(1), "b": table_of(2), "wrong": reversed_labels.drop(columns="eaf")}))
    assert outvoted.studies["used"].tolist() == [True, True, False]
    assert "mislabelled" in outvoted.studies.loc["wrong", "note"]
    assert analyse(study_with({"a": table_of(1), "wrong": reversed_labels})).studies["used"].tolist() == [True, False]
    assert "fit the other allele" in analyse(study_with({"wrong": reversed_labels})).studies.loc["wrong", "note"]


def test_linear_betas_never_mix_with_log_odds(study_with, analyse):
    logistic, variance = table_of(2, n=3600, sd=2), 0.1 * 0.9
    linear = logistic.assign(beta=logistic["beta"] * variance, se=logistic["se"] * variance, n=10_000)
    unknown = analyse(study_with({"a": table_of(1, sd=2), "linear": linear}, "binary"))
    assert unknown.studies["used"].tolist() == [True, False]
    converted = analyse(
        study_with({"a": table_of(1, sd=2), "linear": (linear, {"cases": 1000, "controls": 9000})}, "binary")
    )
    right = analyse(study_with({"a": table_of(1, sd=2), "b": logistic}, "binary"))
    np.testing.assert_allclose(converted.statistics["beta"], right.statistics["beta"], atol=0.001)


def test_z_scores_and_other_units_join_on_one_scale(study_with, analyse):
    z_only = table_of(2).assign(z=lambda table: table["beta"] / table["se"]).drop(columns=["beta", "se", "eaf"])
    result = analyse(study_with({"cm": table_of(1, n=20_000, sd=6.5), "z": z_only})).statistics
    assert np.polyfit(EFFECTS, result["beta"], 1)[0] == pytest.approx(6.5, rel=0.03)


def test_without_genotypes_the_union_is_exported_as_gwas_ssf(study_with, analyse, tmp_path):
    VARIANTS[["chrom", "pos", "rsid"]].to_csv(tmp_path / "rsids.tsv", sep="\t", index=False)
    entries = {
        "a": table_of(1)[600:].drop(columns="rsid").assign(chrom="2"),
        "b": table_of(2, swapped=True)[200:800],
        "c": table_of(3)[:400].drop(columns=["chrom", "pos"]),
    }
    result = analyse(study_with(entries, genotyped=False, variants={"rsids": tmp_path / "rsids.tsv"}))
    written = pd.read_csv(result.export, sep="\t")
    assert list(written.columns[:8]) == [
        "chromosome", "base_pair_location", "effect_allele", "other_allele", "beta", "standard_error",
        "effect_allele_frequency", "neg_log_10_p_value",
    ]  # fmt: skip
    assert written["rsid"].tolist() == VARIANTS["rsid"].tolist()
    assert written["studies"].tolist() == np.repeat([1, 2, 1, 2, 1], 200).tolist()
    per_g = written["beta"].where(written["effect_allele"] == "G", -written["beta"])
    np.testing.assert_allclose(per_g[200:400], ((table_of(2)["beta"] + table_of(3)["beta"]) / 2)[200:400], atol=1e-7)


def test_without_genotypes_the_variant_list_and_the_quality_floor_apply(study_with, analyse, tmp_path):
    (tmp_path / "keep.txt").write_text("\n".join(VARIANTS["rsid"][:300]))
    entries = {"a": table_of(1).assign(info=np.where(np.arange(M) < 100, 0.2, 0.9))}
    study = study_with(entries, genotyped=False, variants={"keep": tmp_path / "keep.txt", "min_info": 0.5})
    assert read_sumstats(analyse(study).export)["rsid"].tolist() == VARIANTS["rsid"][100:300].tolist()


def test_the_check_asks_for_ancestry_when_the_people_table_has_several(study_with, tmp_path):
    pd.DataFrame({"id": ["a", "b"], "ancestry": ["EUR", "AFR"]}).to_csv(tmp_path / "people.csv", index=False)
    cohorts = {"own": {"genotypes": "own.bed", "people": tmp_path / "people.csv"}}
    (problem,) = gwas_problems(study_with({"a": (table_of(1), {"ancestry": None})}, cohorts=cohorts))
    assert "Add `ancestry:`" in problem


def test_a_gwas_on_another_build_is_lifted(study_with, analyse, tmp_path):
    chains = [f"chain 1 chr{c} 99000000 + 0 90000000 chr{c} 99000000 + 7 90000007 {c}\n90000000\n\n" for c in (1, 2)]
    (tmp_path / "lift.chain").write_text("".join(chains))
    older = table_of(2).assign(pos=VARIANTS["pos"] - 7).drop(columns="rsid")
    entries = {"a": (table_of(1), {"build": "GRCh38"}), "b": (older, {"build": "GRCh37"})}
    chain = {"file": tmp_path / "lift.chain", "from": "GRCh37", "to": "GRCh38"}
    assert "chains" in gwas_problems(study_with(entries, genotyped=False))[0]
    result = analyse(study_with(entries, genotyped=False, variants={"chains": [chain]}))
    assert read_sumstats(result.export)["n"].tolist() == [20_000] * M


def test_pitfall_10_chance_matches_on_an_unknown_build_are_not_used(study_with, analyse):
    moved = table_of(1).assign(pos=VARIANTS["pos"] + 7 * (VARIANTS.index >= 20))
    unnamed = moved.drop(columns="rsid").assign(snp=moved["chrom"] + ":" + moved["pos"].astype(str))
    with pytest.raises(InputError, match="only 20 of its variants match.*Give `build:`"):
        analyse(study_with({"a": unnamed}))
    stated = study_with({"a": (unnamed, {"build": "hg19"})}, cohorts={"own": {"genotypes": "own.bed", "build": "hg19"}})
    assert "check `build`" in analyse(stated).studies.loc["a", "note"]
    other_variants = moved.assign(rsid=moved["rsid"].where(moved.index < 20))
    assert len(analyse(study_with({"a": other_variants})).statistics) == 20


def test_the_check_asks_for_a_chain_before_a_cohorts_gwas_is_run():
    cohorts = {
        "own": {"genotypes": "own.bed", "build": "GRCh38"},
        "other": {"role": "discovery", "genotypes": "other.bed", "build": "GRCh37"},
    }
    traits = {name: {"kind": "binary", "column": name, "gwas": [{"cohort": "other"}]} for name in "ab"}
    (problem,) = gwas_problems(Study.model_validate({"name": "s", "cohorts": cohorts, "traits": traits}))
    assert "from: GRCh37, to: GRCh38" in problem


@pytest.fixture
def own_gwas(tmp_path):
    """A study with a GWAS of its own cohort, and the artefact that says where that is."""

    def make(table, people=1234, cohort="own", files=()):
        (tmp_path / "cohort_gwas").mkdir(exist_ok=True)
        table.to_parquet(tmp_path / "cohort_gwas/own.parquet")
        index = pd.DataFrame({"ancestry": ["EUR"], "n": people, "file": "own.parquet"})
        cohorts = {"own": {"genotypes": "own.bed"}, "other": {"role": "discovery", "genotypes": "other.bed"}}
        traits = {"t": {"kind": "quantitative", "column": "y", "gwas": [{"cohort": cohort}, *files]}}
        study = Study.model_validate({"name": "s", "cohorts": cohorts, "traits": traits})
        return {"study": study, "artefacts": {"cohort_gwas_index": index}}

    return make


def test_pitfall_29_a_private_cohorts_export_has_no_rare_variant_and_no_exact_n(own_gwas, analyse, tmp_path):
    table = table_of(1, n=1234).assign(eaf=np.r_[0.016, 0.984, 0.017, VARIANTS["alt_freq"][3:]])
    assert len(read_sumstats(analyse(**own_gwas(table)).export)) == M
    private = analyse(**own_gwas(table), private=True)
    shared = read_sumstats(private.export)
    assert (shared["rsid"].iloc[0], set(shared["n"])) == ("rs2", {1230})
    assert private.studies["n_eff"].tolist() == private.shown["n_eff"].tolist() == [1230]

    table_of(2, n=50_000).to_csv(tmp_path / "large.tsv", sep="\t", index=False)
    beside_a_file = own_gwas(table, people=1100, files=[{"file": tmp_path / "large.tsv", "ancestry": "EUR"}])
    assert read_sumstats(analyse(**beside_a_file, private=True).export)["rsid"].iloc[0] == "rs3"


def test_a_file_that_holds_a_private_cohorts_people_gives_no_exact_n(study_with, analyse, tmp_path):
    study = study_with({"a": (table_of(1, n=1234), {"includes_cohorts": ["other"]})})
    assert set(read_sumstats(analyse(study, private=True).export)["n"]) == {1230}
    assert not any("1234" in file.read_text().replace(",234", "234") for file in (tmp_path / "tables").glob("*.csv"))


def test_the_layout_and_first_row_are_shown_and_a_format_is_obeyed(study_with, analyse, tmp_path):
    names = {"chrom": "CHR", "pos": "BP", "rsid": "SNP", "effect_allele": "ALLELE1", "other_allele": "ALLELE0"}
    bolt = table_of(1).rename(columns=names | {"eaf": "A1FREQ", "beta": "BETA", "se": "SE"}).assign(P_BOLT_LMM_INF=0.5)
    for chrom, rows in bolt.groupby("CHR"):
        rows.to_csv(tmp_path / f"chr{chrom}.tsv", sep="\t", index=False)
    study = study_with({"a": (bolt, {"file": tmp_path / "chr{chrom}.tsv", "name": "a"})})
    assert gwas_problems(study) == [] and len(analyse(study).statistics) == M
    (row,) = pd.read_csv(tmp_path / "tables/meta_columns.csv").to_dict("records")
    assert "bolt" in row["layout"].lower() and "rs0" in row["first row"]
    assert row["layout"] in gwas_summary(study)[0] and row["first row"] in gwas_summary(study)[0]
    assert gwas_problems(study_with({"a": (bolt, {"format": "saige"})}))


def test_a_set_is_flagged_only_for_its_own_undeclared_overlap(study_with, analyse):
    entries = {"declared": (table_of(1), {"includes_cohorts": []}), "silent": table_of(2)}
    result = analyse(study_with(entries, trait={"discovery_sets": {"safe": {"studies": ["declared"]}}}))
    assert result.discovery.groupby("discovery")["overlap_declared"].all().to_dict() == {"all": False, "safe": True}


def test_an_external_cohort_gets_a_set_without_the_gwas_that_include_it(study_with, analyse):
    cohorts = {"own": {"genotypes": "own.bed"}, "other": {"role": "external", "genotypes": "other.bed"}}
    entries = {"old": (table_of(1), {"superseded_by": "new"}), "new": (table_of(2), {"includes_cohorts": ["other"]})}
    sets = analyse(study_with(entries, cohorts=cohorts)).sets.xs("all", level="ancestry")
    assert sets["studies"].to_dict() == {"all": ["new (EUR)"], "without_other": ["old (EUR)"]}
    assert sets["includes_cohorts"].tolist() == [["other"], []]
    assert len(analyse(study_with({"new": entries["new"]}, cohorts=cohorts)).sets) == 2


@pytest.mark.parametrize(("cohort", "kept"), [("own", M), ("other", M - 100)])
def test_a_cohorts_own_gwas_keeps_its_palindromic_variants(own_gwas, analyse, cohort, kept):
    ref = np.where(np.arange(M) < 100, "C", "A")
    settings = own_gwas(table_of(1).assign(other_allele=ref), cohort=cohort)
    settings["artefacts"]["usable_variants"] = VARIANTS.assign(ref=ref)
    np.testing.assert_allclose(analyse(**settings).statistics["beta"], table_of(1)["beta"][-kept:], rtol=1e-6)


def test_a_quality_floor_with_no_column_to_act_on_is_noted(study_with, analyse):
    studies = analyse(
        study_with({"a": table_of(1), "b": table_of(2).assign(info=0.9)}, variants={"min_info": 0.5})
    ).studies
    assert studies["note"].str.contains("not filtered by min_info").tolist() == [True, False]


def test_the_trait_screen_sums_the_variance_of_one_lead_variant_for_each_locus(study_with, analyse, tmp_path):
    def with_effects(effects, n):
        beta = np.zeros(M)
        beta[list(effects)] = list(effects.values())
        variance = 2 * VARIANTS["alt_freq"] * (1 - VARIANTS["alt_freq"])
        return table_of(1, n).assign(beta=6.5 * beta, se=6.5 * np.sqrt((1 - variance * beta**2) / (variance * n)))

    effects = {10: 0.4, 12: 0.15, 510: 0.2, 800: 0.05}  # The second is in the first's locus, and the last is weak.
    entries = {"a": with_effects(effects, 20_000), "b": (with_effects(effects, 19_000), {"ancestry": "AFR"})}
    analyse(study_with(entries))
    (row,) = pd.read_csv(tmp_path / "tables/meta_trait_screen.csv").itertuples()
    shares = [2 * VARIANTS["alt_freq"][at] * (1 - VARIANTS["alt_freq"][at]) * effects[at] ** 2 for at in (10, 510, 800)]
    assert (row.largest, row.loci_all, row.loci_largest, row.passes) == ("EUR", 3, 2, True)
    assert (row.share_all, row.share_largest) == pytest.approx((sum(shares), sum(shares[:2])), rel=1e-4)


def test_without_a_cohort_the_methods_get_statistics_if_there_is_ld(study_with, analyse):
    assert analyse(study_with({"a": table_of(1)}, genotyped=False)).statistics is None
    study = study_with({"a": table_of(1)}, genotyped=False, ld_references={"EUR": {"genotypes": "ld.bed"}})
    assert analyse(study).statistics["rsid"].tolist() == VARIANTS["rsid"].tolist()


def test_a_trait_may_have_no_gwas_at_all(own_gwas, analyse):
    settings = own_gwas(table_of(1))
    settings["artefacts"]["cohort_gwas_index"]["file"] = None
    assert analyse(**settings).shown["note"].tolist() == ["no GWAS is left in this set"]


def test_the_notebooks_defaults_are_the_functions():
    notebook, function = shared_defaults("meta_analysis", prs.meta_analyse)
    assert notebook == function and len(notebook) == 8


def as_read(table):
    return table.assign(neg_log10_p=neg_log10_p((table["beta"] / table["se"]).to_numpy()))


def test_the_library_aligns_checks_and_combines_tables():
    wrong = table_of(3).assign(effect_allele="A", other_allele="G")
    studies = {"a": table_of(1), "b": table_of(2, swapped=True), "wrong": wrong}
    meta = prs.meta_analyse({name: as_read(table) for name, table in studies.items()}, jobs=2)
    np.testing.assert_allclose(meta.sumstats["beta"], (table_of(1)["beta"] + table_of(2)["beta"]) / 2, atol=1e-7)
    assert meta.studies["used"].tolist() == [True, True, False]
    assert "2 of 3 GWAS" in repr(meta) and "mislabelled" in repr(meta)
    assert "Meta-analysis of a, b" in repr(meta.sumstats)


def test_the_library_allows_for_overlap_and_takes_a_cohorts_variants():
    table, variants = as_read(table_of(1, swapped=True)), VARIANTS.drop(columns=["variant", "alt_freq"])[:600]
    meta = prs.meta_analyse({"a": table, "copy": table}, overlaps=[("copy", "a")], variants=variants)
    np.testing.assert_allclose(meta.sumstats[["beta", "se"]], table_of(1)[["beta", "se"]][:600], rtol=0.001)
    assert meta.variant_flow["not in the genotypes"].tolist() == [400, 400]
    with pytest.raises(InputError, match="Did you mean 'copy'"):
        prs.meta_analyse({"a": table, "copy": table}, overlaps=[("a", "cpy")])


def test_the_library_does_not_guess_between_other_units_and_a_wrong_n():
    studies = [as_read(table_of(1, sd=6.5)), as_read(table_of(2, n=5000))]
    with pytest.raises(InputError, match="imply different scales"):
        prs.meta_analyse(studies)
    with pytest.raises(InputError, match="Did you mean 'binary'"):
        prs.meta_analyse(studies, kind="binry")
    combined = prs.meta_analyse(studies, kind="quantitative").sumstats
    assert np.polyfit(EFFECTS, combined["beta"], 1)[0] == pytest.approx(6.5, rel=0.03)


@pytest.mark.parametrize(
    ("keys", "trait", "message"),
    [
        ({"overlaps": "aa"}, {}, "no GWAS named 'aa'"),
        ({"superseded_by": "b"}, {}, "in a circle"),
        ({"name": "a"}, {}, "own `name`"),
        ({"cases": 10, "controls": 10}, {}, "its trait is quantitative"),
        ({"columns": {"beta": "absent"}}, {}, "absent"),
        ({}, {"discovery_sets": {"x": {"studies": "c"}}}, "no GWAS named 'c'"),
        ({}, {"discovery_sets": {"x": {"ancestries": "AFR"}}}, "the ancestry 'AFR'"),
        ({}, {"discovery_sets": {"all": {}}}, "another name"),
    ],
)
def test_bad_entries_are_named_before_any_work(study_with, keys, trait, message):
    (problem,) = gwas_problems(study_with({"a": table_of(1), "b": (table_of(2), keys)}, trait=trait))
    assert message in problem


def test_a_file_needs_a_sample_size_and_the_check_reports_overlap(study_with):
    study = study_with({"a": table_of(1).drop(columns="n")})
    assert "add `n:`" in gwas_problems(study)[0]
    assert "not declared either way" in gwas_summary(study)[0]
