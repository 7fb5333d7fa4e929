from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support.genotypes import COMPLEMENT, as_bed, as_vcf, as_weights, make_calls, make_sites

import prsbook as prs
from analysis.formats.genotypes.source import open_genotypes
from analysis.formats.weights import read_weights, write_weights
from analysis.genetics.locate import locate
from analysis.genetics.scoring import sums
from analysis.genetics.scoring.matching import match_weights, terms_of
from analysis.genetics.scoring.model import combine
from analysis.runtime.tasks import Tasks

RNG = np.random.default_rng(1)
SITES, CALLS = make_sites(150, RNG), make_calls(150, 43, RNG)
WEIGHTS = as_weights(SITES, RNG.normal(size=150))
FREQUENCY = np.ma.masked_less(CALLS, 0).mean(axis=1).filled() / 2
FILLED = np.where(CALLS < 0, 2 * FREQUENCY[:, None], CALLS)
EXPECTED = WEIGHTS["weight"].to_numpy() @ FILLED


def located_in(model, genotypes):
    return locate(model.variants, genotypes.variants, same_strand=False, name="model")


def frozen(weights, genotypes):
    kept = match_weights(weights, genotypes.variants, same_strand=False, name="score").kept
    model = combine([terms_of(kept)], genotypes.variants)
    return model.with_frequencies(genotypes, located_in(model, genotypes), np.arange(genotypes.n_people))


def scores(model, genotypes):
    return model.score(genotypes, located_in(model, genotypes))[:, 0]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("genotypes")
    for chrom, sites in SITES.groupby("chrom"):
        as_bed(folder / f"chr{chrom}", sites, CALLS[sites.index])
    other_way = SITES.rename(columns={"ref": "alt", "alt": "ref"})
    return [
        as_bed(folder / "all", SITES, CALLS),
        open_genotypes(folder / "chr{chrom}.bed"),
        open_genotypes(as_vcf(folder / "all.vcf", SITES, CALLS)),
        as_bed(folder / "swapped", other_way[::-1], np.where(CALLS < 0, CALLS, 2 - CALLS)[::-1]),
    ]


@settings(max_examples=16, derandomize=True, deadline=None)
@given(seed=st.integers(0, 2**32), source=st.integers(0, 3), chunk=st.integers(1, 200), task=st.integers(20, 200))
def test_swaps_strands_order_chunks_and_files_change_no_score(sources, seed, source, chunk, task):
    rng, table = np.random.default_rng(seed), WEIGHTS.copy()
    swap, flip = rng.random((2, len(table))) < 0.5
    alleles = ["effect_allele", "other_allele"]
    table.loc[swap, alleles] = table.loc[swap, alleles[::-1]].to_numpy()
    table.loc[swap, "weight"] *= -1
    table.loc[flip, alleles] = table.loc[flip, alleles].map(COMPLEMENT.get)
    with patch.object(sums, "CHUNK", chunk), patch.object(sums, "TASK", task):
        result = scores(frozen(table.sample(frac=1, random_state=rng), sources[source]), sources[source])
    # Counting the other allele with the opposite weight moves everyone by the same 2w.
    assert_allclose(result, EXPECTED + 2 * table.loc[swap, "weight"].sum(), atol=1e-4)


@pytest.mark.parametrize(("n_people", "n_scores"), [(1, 1), (8195, 9), (50, 70)])
def test_many_scores_match_a_matrix_product(tmp_path, n_people, n_scores):
    rng = np.random.default_rng(2)
    calls, p = make_calls(70, n_people, rng), rng.random(70)
    weights = rng.normal(size=(70, n_scores)) * (rng.random((70, n_scores)) < 0.7)
    weights[:, 1::5] = 0
    genotypes, order = as_bed(tmp_path / "a", make_sites(70, rng), calls), rng.permutation(70)
    expected = np.where(calls[order] < 0, 2 * p[:, None], calls[order]).T @ weights
    for people in (None, rng.permutation(n_people)[: n_people // 20 + 1], rng.permutation(n_people)):
        result = sums.weighted_sums(genotypes, order, sparse.csr_array(weights), p, people)
        assert_allclose(result, expected if people is None else expected[people], atol=1e-4)
    with patch.object(sums, "TASK", 16):
        assert_array_equal(*(sums.weighted_sums(genotypes, order, weights, p, tasks=Tasks(jobs)) for jobs in (1, 2)))


def test_pitfall_23_one_person_alone_and_absent_variants(sources, tmp_path):
    model = frozen(WEIGHTS, sources[0])
    assert (CALLS[:, 7] < 0).any()
    assert scores(model, as_bed(tmp_path / "one", SITES, CALLS[:, [7]]))[0] == scores(model, sources[0])[7]
    assert_allclose(scores(model, sources[3]), EXPECTED, atol=1e-4)
    fewer = np.vstack([FILLED[:100], np.repeat(2 * FREQUENCY[100:, None], 43, axis=1)])
    assert_allclose(
        scores(model, as_bed(tmp_path / "few", SITES[:100], CALLS[:100])), WEIGHTS["weight"] @ fewer, atol=1e-4
    )


def test_the_library_scores_several_tables_and_says_what_it_dropped(sources, tmp_path):
    write_weights(tmp_path / "cad.txt", WEIGHTS, {})
    elsewhere = WEIGHTS.assign(chrom="9", rsid=None)
    found = prs.score(
        many(tmp_path), [read_weights(tmp_path / "cad.txt"), WEIGHTS[["rsid", "effect_allele", "weight"]], elsewhere]
    )
    assert (list(found), found.index.name, found.index[0]) == (["cad", "score_2", "score_3"], "id", "person0000")
    assert_allclose(found.iloc[:43, :2].T, [EXPECTED, EXPECTED], atol=1e-4)
    assert found["score_3"].isna().all() and len(found.reading.matched["score_3"].dropped) == 150
    assert "score_3: 0 of 150 variants" in repr(found) and "lack chromosomes 9" in repr(found)
    with pytest.raises(prs.InputError, match="lack chromosomes 9"):
        prs.score(sources[0], elsewhere)


def many(folder):
    return as_bed(folder / "twice", SITES, np.hstack([CALLS, CALLS]))


def test_the_library_fills_the_missing_calls_of_a_few_people_from_a_reference(sources, tmp_path):
    alone = as_bed(tmp_path / "one", SITES, CALLS[:, [7]])
    with pytest.raises(prs.InputError, match="`reference`"):
        prs.score(alone, WEIGHTS)
    assert prs.score(alone, WEIGHTS, reference=sources[3])["score"].item() == pytest.approx(EXPECTED[7], abs=1e-4)


def test_the_library_lifts_weights_through_a_chain(tmp_path):
    write_weights(tmp_path / "old.txt", WEIGHTS.assign(rsid=None, pos=WEIGHTS["pos"] - 7), {"genome_build": "hg19"})
    chains = [f"chain 1 chr{c} 300000 + 0 200000 chr{c} 300000 + 7 200007 {c}\n200000\n" for c in "123"]
    (tmp_path / "shift.chain").write_text("\n".join(chains))
    genotypes, weights = many(tmp_path), read_weights(tmp_path / "old.txt")
    with pytest.raises(prs.InputError, match="`chain`"):
        prs.score(genotypes, weights, build="hg38")
    assert_allclose(
        prs.score(genotypes, weights, build="hg38", chain=tmp_path / "shift.chain")["old"][:43], EXPECTED, atol=1e-4
    )


def test_a_failed_sample_gets_no_score_instead_of_an_average_one(sources, tmp_path):
    calls = CALLS.copy()
    calls[:60, 3] = -1
    found = scores(frozen(WEIGHTS, sources[0]), as_bed(tmp_path / "failed", SITES, calls))
    assert np.flatnonzero(np.isnan(found)).tolist() == [3]
    assert_allclose(np.delete(found, 3), np.delete(EXPECTED, 3), atol=1e-4)


def test_pitfall_21_dominant_recessive_and_per_dosage_weights(sources, tmp_path):
    first, second = (f"{s.chrom}\t{s.pos}" for s in SITES[:2].itertuples())
    (ref, alt), (ref2, alt2) = SITES.loc[:1, ["ref", "alt"]].to_numpy()
    head = "chr_name\tchr_position\teffect_allele\tother_allele\t"
    (tmp_path / "models.txt").write_text(
        f"{head}effect_weight\tis_dominant\tis_recessive\n{first}\t{ref}\t{alt}\t1\tTrue\tFalse\n"
        f"{first}\t{ref}\t{alt}\t10\tFalse\tTrue\n{second}\t{alt2}\t{ref2}\t100\tFalse\tFalse\n"
    )
    (tmp_path / "dosages.txt").write_text(
        f"{head}dosage_0_weight\tdosage_1_weight\tdosage_2_weight\n{first}\t{ref}\t{alt}\t0\t1\t11\n"
        f"{second}\t{alt2}\t{ref2}\t0\t100\t200\n"
    )
    q = 1 - FREQUENCY[0]
    expected = np.array([11, 1, 0, 11 * q**2 + 2 * q * (1 - q)])[CALLS[0]] + 100 * FILLED[1]
    for name in ("models.txt", "dosages.txt"):
        model = frozen(read_weights(tmp_path / name), sources[0])
        for genotypes in (sources[0], sources[3]):
            assert_allclose(scores(model, genotypes), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("export", "name"),
    [
        ("--make-pgen", "out.pgen"),
        ("--export vcf bgz", "out.vcf.gz"),
        ("--export bcf", "out.bcf"),
        ("--export bgen-1.2 ref-first", "out.bgen"),
        ("--export bgen-1.3 bits=8", "out.bgen"),  # ALT comes first
    ],
)
def test_every_format_gives_the_same_scores(tmp_path, plink, export, name):
    as_bed(tmp_path / "all", SITES, CALLS)
    plink(f"--bfile all {export} --out out")
    genotypes = open_genotypes(tmp_path / name)
    assert_allclose(scores(frozen(WEIGHTS, genotypes), genotypes), EXPECTED, atol=1e-5)


def test_exported_weights_and_dosages_give_plinks_scores(tmp_path, plink):
    plink("--dummy 120 300 0.03 acgt dosage-freq=0.05 --seed 1 --out dosages")
    (tmp_path / "dosages.pvar").write_text((tmp_path / "dosages.pvar").read_text().replace("snp", "rs1"))
    plink("--pfile dosages --make-bed --out calls")
    for flag, name in (("--pfile dosages", "dosages.pgen"), ("--bfile calls", "calls.bed")):
        genotypes = open_genotypes(tmp_path / name)
        sites = genotypes.variants
        sites = sites[sites["ref"] != sites["alt"].map(COMPLEMENT)]
        table = pd.concat(
            [as_weights(sites[::2], 0.3), as_weights(sites[1::2].rename(columns={"ref": "alt", "alt": "ref"}), -0.7)]
        )
        write_weights(tmp_path / "score.txt.gz", table, {})
        plink(f"{flag} --score score.txt.gz 1 4 6 cols=scoresums")
        theirs = pd.read_csv(tmp_path / "plink2.sscore", sep="\t")["SCORE1_SUM"]
        assert_allclose(
            scores(frozen(read_weights(tmp_path / "score.txt.gz"), genotypes), genotypes), theirs, atol=2e-3
        )
