import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml
from support.populations import write

from analysis.formats.chain import lift
from analysis.formats.genotypes.pgen import write_psam
from analysis.formats.genotypes.sidecars import read_sample_file
from analysis.formats.genotypes.source import open_genotypes
from analysis.formats.genotypes.vcf import write_phased_vcf, write_unphased_vcf
from analysis.formats.imputation_programs import ImputationFolder
from analysis.formats.variant_columns import reverse_complement
from analysis.genetics.harmonise import harmonise
from analysis.genetics.imputation.matching import match_to_panel, stretches
from analysis.runtime.cache import TaskCache
from analysis.runtime.digests import Digests
from analysis.runtime.errors import InputError
from analysis.runtime.tasks import Tasks
from analysis.study.model import Study
from analysis.study.steps.data import imputation_problems, impute_cohorts

SITE = ["chrom", "pos", "rsid", "ref", "alt"]


@pytest.fixture
def programs(needs_program):
    return [needs_program(name) for name in ("bcftools", "beagle")]


def as_array_data(rng, variants, calls):
    """A third of the SNPs count the other allele, and a fifth are read from the other strand."""
    snp = (variants["ref"] + variants["alt"]).str.len() == 2
    swapped, flipped = (snp & (rng.random(len(snp)) < share) for share in (1 / 3, 1 / 5))
    ref, alt = variants["ref"].mask(swapped, variants["alt"]), variants["alt"].mask(swapped, variants["ref"])
    ref, alt = (each.mask(flipped, reverse_complement(each)) for each in (ref, alt))
    return variants.assign(ref=ref, alt=alt), np.where(swapped.to_numpy()[:, None], 2 - calls, calls)


def beagle_alone(programs, folder, variants, calls, impute):
    write_unphased_vcf(folder / "clean.vcf.gz", variants, [f"p{k}" for k in range(calls.shape[1])], [calls])
    points = pd.read_table(impute["genetic_map"]).assign(name=".")[["chr", "name", "cM", "pos"]]
    points.to_csv(folder / "plink.map", sep=" ", header=False, index=False, float_format="%f")
    subprocess.run([programs[0], "view", "-o", "panel.vcf", impute["panel"]], cwd=folder, check=True)
    files = ["gt=clean.vcf.gz", "ref=panel.vcf", "map=plink.map", "out=ideal", "nthreads=1"]
    subprocess.run([programs[1], *files], cwd=folder, check=True, capture_output=True)
    return open_genotypes(folder / "ideal.vcf.gz")


@pytest.mark.parametrize("region", ["22:30000000-35000000", pytest.param("22", marks=pytest.mark.slow)])
def test_masked_variants_of_the_thousand_genomes_come_back(region, reference, programs, run_study, tmp_path):
    """A fifth of the people have half of the common variants, on GRCh38; the others are the panel, on GRCh37."""
    rng, data = np.random.default_rng(0), reference / "data"
    source = data / "genotypes/1kg_phase1_chr22/1kg_phase1_chr22.vcf.gz"
    ids = pd.read_table(source.with_name("samples.tsv"))["IID"]
    for name, negation in (("truth.bcf", ""), ("the panel.bcf", "^")):
        chosen = ["-r", region, "-s", negation + ",".join(ids[::5]), "-Ob", "-o", tmp_path / name]
        subprocess.run([programs[0], "view", *chosen, source], check=True)
    truth = open_genotypes(tmp_path / "truth.bcf")
    variants, calls = truth.variants[SITE], truth.calls(np.arange(truth.n_variants))
    maf = 0.5 - np.abs(calls.mean(axis=1) / 2 - 0.5)
    common = (maf >= 0.01) & ((variants["ref"] + variants["alt"]).str.len() == 2) & variants["rsid"].notna()
    lifted = lift(variants, data / "reference/liftover/hg19ToHg38.over.chain.gz")
    typed = (common & ~lifted["unmapped"] & (rng.random(len(maf)) < 0.5)).to_numpy()
    array, array_calls = as_array_data(rng, lifted[typed], calls[typed])
    names = [f"{k:03}_a|b;'#é" for k in range(truth.n_people)]
    write(tmp_path / "array", array_calls, array, names)
    unambiguous = variants["ref"] != reverse_complement(variants["alt"])
    scored = variants[common & unambiguous & (maf >= 0.05)].rename(
        columns={"alt": "effect_allele", "ref": "other_allele"}
    )
    scored = scored.assign(weight=rng.normal(size=len(scored)))
    scored.to_csv(tmp_path / "score.tsv", sep="\t", index=False)
    impute = {"panel": "the panel.bcf", "build": "GRCh37"}
    impute["genetic_map"] = str(data / "reference/genetic_maps/chr22.b37.gmap.gz")
    chain = {"file": str(data / "reference/liftover/hg38ToHg19.over.chain.gz"), "from": "GRCh38", "to": "GRCh37"}
    study = {
        "lessons": False,
        "cohorts": {"array": {"genotypes": "array.bed", "build": "GRCh38", "impute": impute}},
        "variants": {"chains": [chain]},
        "traits": {"y": {"kind": "quantitative", "weights": [{"file": "score.tsv", "build": "GRCh37"}]}},
        "parameters": {"data": {"imputation_check": 0.05}},
    }
    (tmp_path / "study.yml").write_text(yaml.safe_dump(study))

    finished, run = run_study(tmp_path / "study.yml", "--only", "scoring", "--jobs", "1")

    assert finished.returncode == 0, finished.stderr
    result = open_genotypes(run / "private/stages/data/artefacts/imputed/array/chr{chrom}.pgen")
    assert result.people["id"].tolist() == names
    found = variants.reset_index().merge(result.variants.reset_index(), "left", ["pos", "ref", "alt"])
    present, dosages = found["index_y"].notna().to_numpy(), np.full(calls.shape, np.nan)
    dosages[present] = result.dosages(found["index_y"][present].to_numpy(int))
    returns = ~lift(lifted, chain["file"])["unmapped"]  # the two chains are not quite each other's inverse
    np.testing.assert_array_equal(dosages[typed & unambiguous & returns], calls[typed & unambiguous & returns])
    masked = common & ~typed & (maf >= 0.05)
    r2 = pd.DataFrame(dosages[masked].T).corrwith(pd.DataFrame(calls[masked].T)).fillna(0) ** 2
    before = len(harmonise(scored, variants[typed].reset_index(drop=True)).kept) / len(scored)
    after = pd.read_csv(run / "tables/scoring_matches.csv")["share_of_variants"].item()
    raw = pd.read_parquet(run / "private/scores").astype({"id": str}).set_index("id")["raw"][names]
    whole, on_array = (scored["weight"] * share @ calls[scored.index] for share in (1, typed[scored.index]))
    agreement = np.corrcoef([whole, on_array, raw])[0, 1:]
    accuracy = pd.read_csv(run / "tables/data_imputation_accuracy.csv")
    print(f"{typed.sum()} typed; {masked.sum()} masked with r2 {r2.mean():.3f}; {len(scored)} in the score")
    print(f"matched {before:.3f} -> {after:.3f}; r with the true score {agreement.round(3)}", accuracy, sep="\n")
    assert r2.mean() > 0.5
    if region == "22":
        ideal = beagle_alone(programs, tmp_path, variants[typed & unambiguous], calls[typed & unambiguous], impute)
        best = variants[masked].merge(ideal.variants.reset_index(), on=["pos", "ref", "alt"])["index"].to_numpy()
        theirs = pd.DataFrame(ideal.dosages(best).T).corrwith(pd.DataFrame(calls[masked].T)).fillna(0) ** 2
        print(f"Beagle alone, on clean files and with nothing hidden: r2 {theirs.mean():.3f}")
        assert r2.mean() > theirs.mean() - 0.05
    assert before < 0.6 < 0.85 < after
    assert agreement[1] > agreement[0]
    shown = accuracy[accuracy["maf"].isin(["5% to 20%", "above 20%"])]
    assert np.average(shown["r2"], weights=shown["variants"]) == pytest.approx(r2.mean(), abs=0.15)
    assert "_a|b" not in (run / "report/01_data.html").read_text()


def small_run(folder, **impute):
    cohort = {"genotypes": folder / "cohort.vcf.gz", "build": "GRCh37", "impute": {"build": "GRCh37"} | impute}
    return SimpleNamespace(
        study=Study.model_validate({"name": "s", "cohorts": {"main": cohort}}),
        tasks=Tasks(1, cache=TaskCache(folder / "cache", Digests(folder / "digests.json"))),
        seed=1,
        supplied_genotypes=lambda _: open_genotypes(cohort["genotypes"]),
        imputed_files=lambda _: folder / "out" / "chr{chrom}.pgen",
    )


def test_what_was_measured_survives_and_a_finished_chromosome_is_not_imputed_again(programs, tmp_path, monkeypatch):
    """Four founder haplotypes make every guess certain. The panel writes `chr1`, and lacks chromosome 2."""
    rng = np.random.default_rng(1)
    sequence = np.array(list("ACGT" * 600))
    sequence[1005:1010] = "A"  # after the A at 1005; the deletion of one A belongs at the T at 1004
    (tmp_path / "genome.fa").write_text(">chr1\n" + "".join(sequence) + "\n")
    panel = pd.DataFrame({"chrom": "chr1", "pos": 1 + 40 * np.arange(60), "rsid": ".", "ref": "A", "alt": "G"})
    panel.loc[25, ["pos", "ref", "alt"]], panel.loc[30, "alt"] = (1004, "TA", "T"), "T"
    founders = rng.permuted(np.tile([0, 0, 1, 1], (60, 1)), axis=1).astype(np.uint8)
    haplotypes = founders[:, rng.integers(0, 4, (2, 80))]
    write_phased_vcf(tmp_path / "panel1.vcf.gz", panel, [f"person{k}" for k in range(60)], [haplotypes[:, :, :60]])
    truth = haplotypes[:, :, 60:].sum(axis=1).astype(np.int8)
    own, calls = panel.assign(chrom="1"), truth.copy()
    own.loc[25, ["pos", "ref", "alt"]] = 1008, "AA", "A"
    calls[30] = 2 - calls[30]  # the A/T variant, read from the other strand
    calls[3, 0], calls[5, :15] = -1, -1
    typed = np.arange(60) % 4 != 0
    extra = pd.DataFrame(
        {"chrom": ["1", "2", "X"], "pos": 2399, "rsid": ["only", "other", "x"], "ref": "G", "alt": "A"}
    )
    ids = [f"person {k}" for k in range(20)]
    write_unphased_vcf(tmp_path / "cohort.vcf.gz", pd.concat([own[typed], extra]), ids, [calls[typed], calls[:3]])
    run = small_run(tmp_path, panel=tmp_path / "panel{chrom}.vcf.gz", fasta=tmp_path / "genome.fa")
    limits = {"min_r2": 0.3, "check_share": 0.1, "max_missing": 0.1, "fewest_people": 10}

    first = impute_cohorts(run, **limits)

    result = open_genotypes(run.imputed_files("main"))
    assert result.people["id"].tolist() == ids
    assert result.variants["pos"].tolist() == [*panel["pos"], 2399, 2399]
    np.testing.assert_allclose(result.dosages(np.arange(62)), np.vstack([truth, truth[:2]]), atol=0.1)
    assert first.flow.set_index("step")["variants"].to_dict() == {
        "supplied": 48,
        "dropped: not on an autosome": 1,
        "matched to the panel": 43,
        "kept: not in the panel": 2,
        "imputed anew: strand or allele order unknown": 1,
        "imputed anew: badly called or imputed": 1,
        "added by imputation": 17,
        "in the result": 62,
    }
    assert (first.accuracy["r2"] > 0.99).all() and first.accuracy["variants"].sum() == 4
    assert "added nothing to chromosome 2" in first.notes[0]
    assert not (tmp_path / "genome.fa.fai").exists()

    monkeypatch.setattr(ImputationFolder, "impute", lambda *_: pytest.fail("Beagle was run again"))
    shutil.rmtree(tmp_path / "out")
    pd.testing.assert_frame_equal(impute_cohorts(run, **limits).flow, first.flow)
    assert open_genotypes(run.imputed_files("main")).n_variants == 62
    with pytest.raises(pytest.fail.Exception, match="run again"):
        impute_cohorts(run, **limits | {"check_share": 0})


def test_families_sexes_and_phenotypes_of_a_fam_file_are_carried_over(tmp_path):
    (tmp_path / "a.fam").write_text('f1 007 0 0 1 2 NA\nf2 007 0 0 2 -9 1.5\nf2 "x 0 0 0 1 2\n')
    people = read_sample_file(tmp_path / "a.fam")
    write_psam(tmp_path / "a.psam", people)
    pd.testing.assert_frame_equal(read_sample_file(tmp_path / "a.psam"), people)


def test_absent_programs_a_panel_without_phase_and_a_missing_chain_are_named_at_once(tmp_path, monkeypatch):
    site = pd.DataFrame([["1", 5, ".", "A", "G"]], columns=SITE)
    write_unphased_vcf(tmp_path / "panel.vcf.gz", site, ["a"], [np.int8([[1]])])
    monkeypatch.setenv("PATH", str(tmp_path))
    problems = list(imputation_problems(small_run(tmp_path, panel=tmp_path / "panel.vcf.gz", build="hg38").study))
    expected = ["apt install bcftools", "apt install beagle", "needs phased calls", "from: GRCh37, to: GRCh38"]
    assert [words in problem for words, problem in zip(expected, problems, strict=True)] == [True] * 4
    assert list(imputation_problems(Study(name="s"))) == []


def test_a_wrong_build_is_seen_even_without_rsids():
    rng = np.random.default_rng(2)
    pairs = np.array([["A", "G"], ["C", "T"], ["A", "C"], ["G", "T"]])
    panel, typed = (
        pd.DataFrame(pairs[rng.choice(4, 200, p=[0.35, 0.35, 0.15, 0.15])], columns=["ref", "alt"]).assign(
            chrom="1", pos=np.arange(1, 201), rsid=None, poor=False
        )
        for _ in range(2)
    )
    with pytest.raises(InputError, match="other alleles than the imputation panel.*`impute.build`"):
        match_to_panel(typed, panel, same_strand=False, name="Cohort 'main'")


def test_beagle_is_kept_from_stretches_without_typed_variants():
    positions = np.concatenate([np.arange(1, 6), 50_000_000 + np.arange(5), [90_000_000]])
    assert stretches(positions) == [(1, 1_000_005), (49_000_000, 51_000_004)]
