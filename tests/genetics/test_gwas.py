import subprocess
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from support.populations import draw, drifted_frequencies, indexed, sibships, sites, with_missing, write

import prsbook as prs
from analysis.formats.genotypes.source import open_genotypes
from analysis.genetics.gwas.ridge import FOLDS, HERITABILITIES, stack
from analysis.genetics.gwas.scan import GwasGroup, associate, whole_genome_predictions
from analysis.runtime.tasks import SERIAL, Tasks


def group_of(genotypes, traits, covariates=None, relatives=None):
    traits = pd.DataFrame(traits, dtype=float)
    binary = [name for name in traits if traits[name].nunique() == 2]
    covariates = np.empty((len(traits), 0)) if covariates is None else covariates
    return GwasGroup(genotypes, indexed(genotypes), np.arange(len(traits)), covariates, traits, binary, relatives)


def regenie(group, tasks=SERIAL):
    group = replace(group, calibrate=True)
    predictions = whole_genome_predictions(group, max_variants=10**5, rng=np.random.default_rng(0), tasks=tasks)
    return associate(group, predictions, firth_below=0.05, tasks=tasks)


def chi_square(table):
    return (table["beta"] / table["se"]) ** 2


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """3,001 unrelated people; the last two of ten chromosomes have no effect."""
    rng, n = np.random.default_rng(1), 3001
    calls = draw(rng, np.tile(rng.uniform(0.03, 0.9, 1000), (n, 1)))
    covariates = np.column_stack([rng.normal(55, 8, n), rng.integers(0, 2, n), rng.normal(size=n)])
    effects = np.where(np.arange(1000) < 800, rng.normal(0, 0.06, 1000), 0)
    liability = effects @ calls + 0.08 * covariates[:, 0] + 0.5 * covariates[:, 1] + 0.8 * rng.normal(size=n)
    traits = {
        "height": liability,
        "in_women": np.where(covariates[:, 1] == 0, liability + rng.normal(size=n), np.nan),
        "disease": np.where(rng.random(n) < 0.9, liability > np.quantile(liability, 0.75), np.nan),
    }
    genotypes = write(tmp_path_factory.mktemp("gwas") / "p", with_missing(rng, calls, 0.02))
    return group_of(genotypes, traits, covariates), effects


def plink_glm(plink2, group, trait, folder, *source):
    ids = group.genotypes.people["id"]
    table = pd.DataFrame(group.covariates, columns=["a", "sex", "c"]).assign(y=group.traits[trait])
    table["y"] += trait in group.binary
    pd.concat([ids.rename("FID"), ids.rename("IID"), table], axis=1).to_csv(
        folder / "t", sep="\t", index=False, na_rep="NA"
    )
    names = ["a", "c"] if trait == "in_women" else ["a", "sex", "c"]
    inputs = [
        "--pheno",
        "t",
        "--pheno-name",
        "y",
        "--covar",
        "t",
        "--covar-name",
        *names,
        "--covar-variance-standardize",
    ]
    options = ["--glm", "hide-covar", "omit-ref", "cols=+beta,+a1freq", "--threads", "1", "--memory", "1000"]
    subprocess.run([plink2, *source, *inputs, *options], cwd=folder, check=True, capture_output=True)
    return pd.read_table(next(folder.glob("plink2.y.glm.*")))


@pytest.mark.parametrize("trait", ["height", "in_women", "disease"])
def test_plain_mode_equals_plink2(cohort, trait, needs_program, tmp_path):
    group, _ = cohort
    theirs = plink_glm(
        needs_program("plink2"), group, trait, tmp_path, "--bfile", group.genotypes.parts[0].path.with_suffix("")
    )
    ours = associate(group, {}, firth_below=None)[trait]
    assert ours["rsid"].tolist() == theirs["ID"].tolist()
    tolerance = 1e-3 if trait == "disease" else 2e-5  # both logistic fits are iterative, in single precision
    np.testing.assert_allclose(ours["beta"] / ours["se"], theirs["BETA"] / theirs["SE"], atol=tolerance, rtol=tolerance)
    np.testing.assert_allclose(ours["se"], theirs["SE"], rtol=tolerance)
    np.testing.assert_allclose(ours["neg_log10_p"], -np.log10(theirs["P"]), atol=2 * tolerance, rtol=2 * tolerance)
    np.testing.assert_allclose(ours["eaf"], theirs["A1_FREQ"], atol=1e-5)
    if trait != "disease":
        np.testing.assert_allclose(ours["n"], theirs["OBS_CT"])


def test_dosages_equal_plink2(cohort, needs_program, tmp_path):
    plink2, (group, _), rng = needs_program("plink2"), cohort, np.random.default_rng(2)
    dosages = (group.genotypes.dosages(np.arange(20)) + rng.normal(0, 0.2, (20, 3001))).clip(0, 2)
    header = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"] + group.genotypes.people[
        "id"
    ].tolist()
    rows = [
        f"1 {k + 1} rs{k} A G . . . DS {' '.join(map('{:.3f}'.format, row))}".replace("nan", ".").split()
        for k, row in enumerate(dosages)
    ]
    meta = '##fileformat=VCFv4.2\n##FORMAT=<ID=DS,Number=A,Type=Float,Description="Dosage">\n'
    (tmp_path / "d.vcf").write_text(meta + "".join("\t".join(row) + "\n" for row in [header, *rows]))
    convert = [plink2, "--vcf", "d.vcf", "dosage=DS", "--double-id", "--make-pgen", "--out", "d", "--memory", "1000"]
    subprocess.run(convert, cwd=tmp_path, check=True, capture_output=True)
    genotypes = open_genotypes(tmp_path / "d.pgen")
    ours = associate(replace(group, genotypes=genotypes, variants=indexed(genotypes)), {}, firth_below=None)["height"]
    theirs = plink_glm(plink2, group, "height", tmp_path, "--pfile", "d")
    np.testing.assert_allclose(ours[["beta", "se"]], theirs[["BETA", "SE"]], rtol=1e-4, atol=1e-6)


def test_ridge_step_gains_power_without_bias_or_false_signal(cohort):
    group, effects = cohort
    plain, mixed = associate(group, {}, firth_below=None), regenie(group)
    assert mixed["height"]["se"].median() < 0.85 * plain["height"]["se"].median()
    assert np.polyfit(effects, mixed["height"]["beta"], 1)[0] == pytest.approx(1, abs=0.06)
    for table in mixed.values():
        assert stats.kstest(10 ** -table["neg_log10_p"][800:], "uniform").pvalue > 0.01


def test_pitfall_06_n_agrees_with_the_standard_errors(cohort):
    group, _ = cohort
    design = np.column_stack([np.ones(3001), group.covariates])
    spread = np.sqrt(np.linalg.lstsq(design, group.traits["height"])[1][0] / 3001)
    for tables in (regenie(group), associate(group, {}, firth_below=None)):
        for trait, sd in (("height", spread), ("disease", 2)):
            table = tables[trait]
            implied = sd / np.sqrt(table["n"] * table["se"] ** 2 + table["beta"] ** 2)
            ratio = implied / np.sqrt(2 * table["eaf"] * (1 - table["eaf"]))
            assert ratio.median() == pytest.approx(1, abs=0.015)
            assert ratio.between(0.8, 1.2).all()


def test_results_do_not_depend_on_jobs(cohort):
    serial, threaded = regenie(cohort[0]), regenie(cohort[0], Tasks(jobs=2))
    for trait, table in serial.items():
        pd.testing.assert_frame_equal(table, threaded[trait], check_exact=True)


def test_a_chromosome_has_no_part_in_its_own_prediction(tmp_path):
    rng = np.random.default_rng(3)
    calls = draw(rng, np.full((1500, 200), 0.4))
    genetic = rng.normal(0, 0.2, 100) @ calls[:100]
    group = group_of(write(tmp_path / "p", calls, sites(200, 2)), {"y": genetic + rng.normal(size=1500)})
    predictions = whole_genome_predictions(group, max_variants=200, rng=rng)
    assert np.corrcoef(predictions["2"][:, 0], genetic)[0, 1] > 0.9
    assert abs(np.corrcoef(predictions["1"][:, 0], genetic)[0, 1]) < 0.1
    assert whole_genome_predictions(replace(group, variants=group.variants[:100]), max_variants=200, rng=rng) == {}


@pytest.mark.parametrize("binary", [False, True])
def test_stacking_equals_cross_validated_ridge_in_scikit_learn(binary):
    from sklearn.linear_model import LogisticRegression, Ridge

    rng = np.random.default_rng(4)
    x = (rng.normal(size=(1000, 30)) + rng.normal(size=(1000, 1))).astype(np.float32)
    y = x @ rng.normal(0, 0.3, 30) + rng.logistic(size=1000)
    y = (y > 0).astype(float) if binary else y
    folds = [slice(*pair) for pair in pairwise(range(0, 1001, 1000 // FOLDS))]
    candidates = {}
    for penalty in 30 * (1 - HERITABILITIES) / HERITABILITIES * (3 / np.pi**2 if binary else 1):
        model = (
            LogisticRegression(alpha=penalty, fit_intercept=False, tol=1e-8)
            if binary
            else Ridge(penalty, fit_intercept=False)
        )
        fits = [model.fit(np.delete(x, fold, 0).astype(float), np.delete(y, fold)).coef_.ravel() for fold in folds]
        eta = np.concatenate([x[fold] @ fit for fold, fit in zip(folds, fits, strict=True)])
        candidates[(np.logaddexp(0, eta) - y * eta if binary else (y - eta) ** 2).sum()] = fits
    ours = stack(x.T.copy(), y, np.ones(1000, bool), np.zeros(1000), folds, binary=binary)
    np.testing.assert_allclose(ours, candidates[min(candidates)], atol=0.01 if binary else 1e-4)


def test_firth_results_maximise_the_penalised_likelihood(tmp_path):
    rng = np.random.default_rng(5)
    calls = draw(rng, np.full((2000, 30), 0.01))
    y = (rng.random(2000) < 0.02 + 0.2 * calls[:3].sum(axis=0)).astype(float)
    ours = associate(group_of(write(tmp_path / "p", calls), {"y": y}), {}, firth_below=0.999)["y"]
    intercept = special.logit(y.mean())
    for g, beta, ratio in zip(calls - calls.mean(axis=1, keepdims=True), ours["beta"], chi_square(ours), strict=True):

        def deviance(slope, g=g):
            eta = intercept + slope * g
            return 2 * (np.logaddexp(0, eta) - y * eta).sum() - np.log(stats.logistic.pdf(eta) @ g**2)

        best = optimize.minimize_scalar(deviance)
        assert (beta, ratio) == pytest.approx((best.x, deviance(0) - best.fun), abs=2e-3)


def test_rare_cases_keep_the_error_rate(tmp_path):
    rng = np.random.default_rng(6)
    genotypes = write(tmp_path / "p", draw(rng, np.full((3000, 4000), 0.004)))
    group = group_of(genotypes, {f"y{k}": rng.permutation(3000) < 25 for k in range(5)}, rng.normal(size=(3000, 2)))
    corrected, uncorrected = (
        pd.concat(associate(group, {}, firth_below=p).values())["neg_log10_p"] for p in (0.05, 1e-300)
    )
    assert (uncorrected > 3).mean() > 0.005
    assert (corrected > 3).mean() < 0.0016


def test_siblings_who_share_a_home_give_uniform_p_values(tmp_path):
    rng, families, size = np.random.default_rng(7), 400, 4
    genotypes = write(tmp_path / "p", sibships(rng, rng.uniform(0.1, 0.9, 3000), families, size))
    y = rng.normal(size=families).repeat(size) + rng.normal(size=families * size)
    pairs = [
        (size * family + a, size * family + b) for family in range(families) for a, b in combinations(range(size), 2)
    ]
    relatives = pd.DataFrame(pairs, columns=["first", "second"]).assign(kinship=0.25)
    group = group_of(genotypes, {"measured": y, "disease": y > 1}, relatives=relatives)
    for table in associate(replace(group, relatives=None), {}, firth_below=None).values():
        assert chi_square(table).mean() > 1.3
    for table in regenie(group).values():
        assert chi_square(table).mean() == pytest.approx(1, abs=0.08)
        assert stats.kstest(10 ** -table["neg_log10_p"], "uniform").pvalue > 0.01


def test_variants_that_cannot_be_tested_are_left_out_and_separation_is_survived(tmp_path):
    rng = np.random.default_rng(8)
    calls, y = draw(rng, np.full((301, 5), 0.3)), np.arange(301) < 60
    calls[0], calls[1], calls[2] = 0, -1, np.arange(301) > 290
    group = group_of(write(tmp_path / "p", calls), {"y": y, "x": rng.normal(size=301)}, calls[3:4].T.astype(float))
    for firth_below in (None, 0.05):
        for table in associate(group, {}, firth_below=firth_below).values():
            assert table["rsid"].tolist() == ["rs3", "rs5"]
            assert (table["beta"].abs() < 3).all()


@pytest.mark.slow
def test_null_traits_are_calibrated_into_the_tail(tmp_path):
    rng, families = np.random.default_rng(9), 3000
    genotypes = write(tmp_path / "p", sibships(rng, rng.uniform(0.02, 0.5, 10_000), families, 2))
    relatives = pd.DataFrame(np.arange(2 * families).reshape(-1, 2), columns=["first", "second"]).assign(kinship=0.25)
    values = rng.normal(size=(10, families)).repeat(2, axis=1) + rng.normal(size=(10, 2 * families))
    traits = {f"x{k}": y for k, y in enumerate(values[:5])} | {f"y{k}": y > 2.9 for k, y in enumerate(values[5:])}
    tables = regenie(group_of(genotypes, traits, rng.normal(size=(2 * families, 5)), relatives))
    for kind in "xy":
        logs = pd.concat([table for name, table in tables.items() if name[0] == kind])["neg_log10_p"]
        print(kind, len(logs), *((logs > -np.log10(level)).mean() for level in (0.05, 0.01, 0.001)))
        for level in (0.05, 0.01, 0.001):
            assert (logs > -np.log10(level)).mean() == pytest.approx(level, abs=3.5 * np.sqrt(level / len(logs)))


def tables_of(group):
    ids = group.genotypes.people["id"]
    return group.traits.set_axis(ids), pd.DataFrame(group.covariates, ids, ["age", "sex", "other"])


def test_the_library_finds_people_by_id_and_says_whom_it_dropped(cohort):
    group, _ = cohort
    traits, covariates = tables_of(group)
    expected = associate(group, {}, firth_below=None)
    stranger = pd.DataFrame({"height": [1.0]}, ["stranger"])
    text = covariates.assign(sex=covariates["sex"].map({0: "F", 1: "M"}))[::-1]
    results = prs.gwas(group.genotypes, pd.concat([stranger, traits]), text, method="plain", inverse_normal=False)
    for name, result in results.items():
        np.testing.assert_allclose(
            result["beta"] / result["se"], expected[name]["beta"] / expected[name]["se"], atol=2e-3
        )
    fewer = prs.gwas(
        group.genotypes, pd.concat([stranger, traits])["height"], covariates[7:], min_maf=0.1, method="plain"
    )
    assert fewer.reading.people_dropped == {"no outcome": 0, "no genotypes": 1, "a covariate is missing": 7}
    assert fewer.reading.dropped == {"rarer than min_maf": 1000 - len(fewer)} and fewer["eaf"].min() > 0.1
    assert "2,994 people" in repr(fewer)


def test_the_library_depends_on_neither_row_order_nor_jobs(cohort):
    group, _ = cohort
    (traits, covariates), variants = tables_of(group), group.genotypes.variants[::4]
    first = prs.gwas(group.genotypes, traits["disease"], covariates, variants=variants, jobs=1)
    second = prs.gwas(group.genotypes, traits["disease"][::-1], covariates, variants=variants, jobs=2)
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    assert first.reading.ridge and first["rsid"].tolist() == variants["rsid"].tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y: y + 1, "holds 1, 2. Code a disease as 1"),
        (lambda y: y.fillna(-9), "holds -9, 0, 1"),
        (lambda y: y.map({0: "no", 1: "yes"}), "must hold finite numbers"),
        (lambda y: y.reset_index(drop=True), "Index the outcome and the covariates by ID"),
        (lambda y: pd.concat([y, y]), "twice"),
        (lambda y: y * 0, "does not vary"),
        (lambda y: y[:8], "too few"),
    ],
)
def test_the_library_refuses_doubtful_outcomes(cohort, change, message):
    group, _ = cohort
    with pytest.raises(prs.InputError, match=message):
        prs.gwas(group.genotypes, change(tables_of(group)[0]["disease"]))


def test_a_small_study_of_a_disease_is_calibrated(tmp_path):
    rng, n = np.random.default_rng(0), 300
    genotypes = write(tmp_path / "p", draw(rng, np.tile(rng.uniform(0.1, 0.9, 1000), (n, 1))))
    ids = genotypes.people["id"]
    diseases = pd.DataFrame(rng.binomial(1, 0.4, (n, 20)), ids).add_prefix("disease")
    covariates = pd.DataFrame(rng.normal(size=(n, 15)), ids)
    published, ours = (
        chi_square(pd.concat(prs.gwas(genotypes, diseases, covariates, calibrate=calibrate).values())).mean()
        for calibrate in (False, True)
    )
    assert published > 1.05 and ours == pytest.approx(1, abs=0.025)


@pytest.mark.slow
def test_the_whole_genome_step_takes_away_most_structure_that_no_pc_shows(tmp_path):
    rng, half = np.random.default_rng(0), np.arange(5000) % 2
    genotypes = write(tmp_path / "p", draw(rng, drifted_frequencies(rng, 6000, 2, 0.005).astype(np.float32)[half]))
    y = pd.Series(0.5 * half + rng.normal(size=5000), genotypes.people["id"])
    plain, ridge = (chi_square(prs.gwas(genotypes, y, method=name)).median() / 0.4549 for name in ("plain", "regenie"))
    print(f"lambda {plain:.2f} by plain regression, and {ridge:.2f} after the whole-genome step")
    assert plain > 2 and ridge < 1.15


def test_the_whole_genome_step_does_not_overstate_the_size_of_a_small_study_of_noise(tmp_path):
    rng, people, variants = np.random.default_rng(3), 400, 10_000
    genotypes = write(tmp_path / "p", draw(rng, np.full((people, variants), 0.3)))
    noise = pd.DataFrame(rng.normal(size=(people, 4)), genotypes.people["id"], list("abcd"))
    assert np.mean([table["n"].median() for table in prs.gwas(genotypes, noise).values()]) < 1.04 * people
