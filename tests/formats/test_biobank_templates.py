"""The two biobanks' templates, unchanged, on made-up rows in the layouts of their exports."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.genotypes import as_weights, make_calls, make_sites, write_vcf
from support.in_process import run_in_process

from analysis.formats.weights import write_weights

PARAMS = Path(__file__).parents[2] / "params"
N = 240
IDS = [str(1_000_001 + i) for i in range(N)]
IS_CASE = np.arange(N) % 3 == 0


@pytest.fixture
def biobank(tmp_path):
    """Writes chr1.vcf, chr2.vcf and chrX.vcf, and returns the sites, calls, weights and PCs."""
    rng = np.random.default_rng(3)
    sites = make_sites(30, rng).replace({"chrom": {"3": "X"}})
    calls, weights = make_calls(30, N, rng, missing=0), rng.normal(size=30)
    text = np.array(["0/0", "0/1", "1/1"])
    for chrom, own in sites.groupby("chrom"):
        records = [
            (f"chr{chrom} {s.pos} {s.rsid} {s.ref} {s.alt} . . . GT", text[calls[s.Index]]) for s in own.itertuples()
        ]
        write_vcf(tmp_path / f"chr{chrom}.vcf", records, IDS)
    return sites, calls, weights, rng.normal(size=(N, 3)).round(4)


def run(template, folder, *stages):
    output = run_in_process(shutil.copy(PARAMS / template, folder / "study.yml"), folder / "run", *stages)

    def artefact(stage, name):
        return pd.read_parquet(output / f"private/stages/{stage}/artefacts/{name}.parquet")

    outcomes = artefact("phenotypes", "phenotypes").set_index(["trait", "id"])
    scores = pd.read_parquet(output / "private/scores/scoring.parquet").set_index(["trait", "id"])["raw"]
    return artefact("ancestry", "people").set_index("id"), outcomes, scores


def test_all_of_us(tmp_path, biobank, plink):
    sites, calls, weights, pcs = biobank
    for chrom in "12":
        plink(f"--vcf chr{chrom}.vcf --make-pgen --output-chr chrM --out acaf_threshold.chr{chrom}")
    pvar = tmp_path / "acaf_threshold.chr1.pvar"
    variants = pd.read_csv(pvar, sep="\t", comment="#", names=["#CHROM", "POS", "ID", "REF", "ALT"], usecols=range(5))
    variants.assign(FILTER=["ExcessHet", *["."] * 9]).to_csv(pvar, sep="\t", index=False)
    for name in ("PGS000018_hmPOS_GRCh38", "ldl_weights"):
        write_weights(tmp_path / f"{name}.txt.gz", as_weights(sites, weights)[:20], {"genome_build": "GRCh38"})
    sexes = ["Sex At Birth: Sex At Birth None Of These", "PMI: Skip", *["Female", "Male"] * (N // 2 - 1)]
    people = {"person_id": IDS, "sex_at_birth": sexes, "age": 60, "ancestry_pred": "eur", "pca_features": pcs.tolist()}
    pd.DataFrame(people).to_csv(tmp_path / "people.tsv", sep="\t", index=False)
    (tmp_path / "relatedness.tsv").write_text(f"i.s\tj.s\tkin\n{IDS[0]}\t{IDS[1]}\t0.25\n")
    conditions = [(person, "J45.909", "ICD10CM", "2015-01-01 00:00:00+00:00") for person in IDS]
    for person in np.array(IDS)[IS_CASE]:
        conditions += [(person, "414.01", "ICD9CM", "2013-10-01 08:30:00+00:00")]
        conditions += [(person, "I25.10", "ICD10CM", "2020-03-04 00:00:00+00:00")]
    names = ["person_id", "source_concept_code", "source_vocabulary", "condition_start_datetime"]
    pd.DataFrame(conditions, columns=names).to_csv(tmp_path / "conditions.csv", index=False)
    units = [("No matching concept", "mmol/L"), ("No matching concept", "mg/dL")]
    units += [("milligram per deciliter", "258797006")] * (N - 2)
    pd.DataFrame(units, columns=["unit_concept_name", "unit_source_value"]).assign(
        person_id=IDS,
        standard_concept_name="Cholesterol in LDL [Mass/volume] in Serum or Plasma",
        value_as_number=[3.0, 116, 1e7, *np.linspace(70, 170, N - 3)],
        measurement_datetime="2021-01-01 09:00:00+00:00",
    ).to_csv(tmp_path / "measurements.csv", index=False)

    people, outcomes, scores = run("all_of_us_template.yml", tmp_path, "phenotypes", "scoring")
    np.testing.assert_array_equal(people["sex"][IDS[:4]], [np.nan, np.nan, 0, 1])
    np.testing.assert_allclose(people.loc[IDS, ["pc1", "pc2", "pc3"]], pcs, atol=1e-6)
    np.testing.assert_array_equal(outcomes.loc["chd", "y"][IDS], IS_CASE)
    assert outcomes.loc[("chd", IDS[0]), "onset_age"] == pytest.approx(50, abs=0.01)
    np.testing.assert_allclose(outcomes.loc["ldl", "y"].reindex(IDS[:3]), [116.01, 116, np.nan])
    np.testing.assert_allclose(scores["chd"][IDS], weights[1:20] @ calls[1:20], atol=1e-4)


def test_uk_biobank(tmp_path, biobank, plink):
    sites, calls, weights, pcs = biobank
    (tmp_path / "fewer.txt").write_text("#IID\n" + "\n".join(IDS[:-2]))
    x = (tmp_path / "chrX.vcf").read_text()
    (tmp_path / "chrXY.vcf").write_text(
        x.replace("chrX\t2", "XY\t12").replace("chrX\t3", "XY\t13").replace("\trs", "\trs9")
    )
    for chrom in ("1", "2", "X", "XY"):
        fewer = "--keep fewer.txt" if "X" in chrom else ""
        plink(f"--vcf chr{chrom}.vcf {fewer} --export bgen-1.2 ref-first bits=8 --out ukb22828_c{chrom}_b0_v3")
    (tmp_path / "ukb22828_c2_b0_v3.sample").unlink()
    for name in ("chd_weights", "sleep_weights"):
        write_weights(tmp_path / f"{name}.txt.gz", as_weights(sites, weights)[:20])
    (tmp_path / "ukb_rel.dat").write_text(
        f"ID1 ID2 HetHet IBS0 Kinship\n{IDS[0]} {IDS[1]} 0.07 0.003 0.25\n-1 -2 0.07 0.003 0.25\n"
    )
    participants = {"eid": IDS, "p31": np.arange(N) % 2, "p21022": 55, "p53_i0": "2008-06-01"}
    participants |= {f"p22009_a{i + 1}": pcs[:, i] for i in range(3)}
    participants |= {"p41270": np.where(IS_CASE, "E119|I251", ["", "", "J459"] * (N // 3)), "p41271": ""}
    participants |= {"p41280_a0": np.where(participants["p41270"] == "", "", "2001-01-01")}
    participants |= {"p41280_a1": np.where(IS_CASE, "2018-06-01", "")}
    participants |= {"p1160_i0": [-1, "Prefer not to answer", *(5 + np.arange(N - 2) % 5)]}
    pd.DataFrame(participants).to_csv(tmp_path / "participants.csv", index=False)

    people, outcomes, scores = run("uk_biobank_template.yml", tmp_path, "phenotypes", "scoring")
    np.testing.assert_array_equal(people["sex"][IDS], np.arange(N) % 2)
    np.testing.assert_allclose(people.loc[IDS, ["pc1", "pc2", "pc3"]], pcs, atol=1e-6)
    np.testing.assert_array_equal(outcomes.loc["chd", "y"][IDS], IS_CASE)
    assert outcomes.loc[("chd", IDS[0]), "onset_age"] == pytest.approx(65, abs=0.01)
    np.testing.assert_array_equal(outcomes.loc["sleep", "y"].reindex(IDS[:3]), [np.nan, np.nan, 5])
    np.testing.assert_allclose(scores["chd"][IDS], weights[:20] @ calls[:20], atol=1e-4)
