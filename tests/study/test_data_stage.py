import numpy as np
import pandas as pd
import pytest

from analysis.formats.genotypes.bed import write_bed
from analysis.genetics.variant_filters import variant_notes
from analysis.study.model import Study
from analysis.study.steps.data import variant_file_problems

STUDY = """
name: mixed
cohorts:
  alone: {genotypes: alone.bed, build: GRCh37}
  many: {role: external, genotypes: many.bed, people: many.csv, build: GRCh37, public: true}
  scored: {role: external}
variants: {keep: list.txt, genetic_map: map.tsv}
traits:
  chd: {kind: binary, scores: [{file: scores.csv, cohort: scored}]}
"""


def test_one_person_a_table_of_scores_and_a_filtered_cohort_in_one_study(run_study, tmp_path):
    variants = pd.DataFrame({"chrom": ["1", "1", "1", "2", "X"], "pos": [100, 200, 300, 100, 100], "ref": "A"})
    variants = variants.assign(alt="G", rsid=[f"rs{number}" for number in range(5)])
    calls = np.tile(np.int8([0, 1]), (5, 50))
    calls[1, :80] = 0  # its carriers are not in the table of people
    ids = pd.DataFrame({"id": [f"person{number}" for number in range(100)]})
    write_bed(tmp_path / "many", variants, ids, [calls])
    write_bed(tmp_path / "alone", variants, pd.DataFrame({"id": ["MARKER_ID"]}), [calls[:, :1].copy()])
    ids.head(80).to_csv(tmp_path / "many.csv", index=False)
    (tmp_path / "scores.csv").write_text("id,first\nscored1,0.1\nscored2,0.3\n")
    (tmp_path / "list.txt").write_text("rs0\nrs1\nrs3\nrs4\n")
    (tmp_path / "map.tsv").write_text("chrom\tpos\tcm\n1\t100\t1\n1\t300\t2\n")
    (tmp_path / "study.yml").write_text(STUDY)

    finished, run = run_study(tmp_path / "study.yml", "--only", "data")

    assert finished.returncode == 0, finished.stderr
    checked = pd.read_parquet(run / "private/stages/data/artefacts/variants.parquet").set_index("cohort")
    assert checked.loc["many", "reason"].tolist() == [
        "kept",
        "rare",
        "not in the variant list",
        "kept",
        "not on an autosome",
    ]
    assert checked.loc["many", "alt_freq"].tolist() == [0.25, 0, 0.25, 0.25, 0.25]
    assert checked.loc["alone", "keep"].tolist() == [True, True, False, True, False]
    assert checked.loc["alone", "cm"].tolist() == pytest.approx([1, 1.5, 2, np.nan, np.nan], nan_ok=True)
    page = (run / "notebooks/01_data.ipynb").read_text()
    assert "windows are in base pairs" in page
    assert "too small to judge" in page
    assert "MARKER" not in page


def test_a_map_of_rates_is_refused_before_any_stage_runs(tmp_path):
    (tmp_path / "map.tsv").write_text("chrom\tpos\tcm\n1\t100\t2\n1\t300\t1\n")
    (problem,) = variant_file_problems(Study(name="s", variants={"genetic_map": tmp_path / "map.tsv"}))
    assert "cumulative cM" in problem


@pytest.mark.parametrize(("chromosomes", "gaps"), [({*range(1, 22)} - {7}, ["7, 22"]), (range(1, 23), []), ([22], [])])
def test_pitfall_15_a_genome_with_a_chromosome_missing_is_noted(chromosomes, gaps):
    variants = pd.DataFrame({"cohort": "a", "chrom": [*map(str, chromosomes), "X"], "keep": True, "cm": 1.0})
    notes = variant_notes(
        variants, pd.DataFrame({"cohort": ["a"], "row": 0}), fewest_people=1, min_info=None, development=""
    )
    assert [note.partition("chromosome ")[2].partition(".")[0] for note in notes] == gaps
