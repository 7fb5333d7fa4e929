import inspect

import numpy as np
import pandas as pd
import pytest
import yaml
from support.genotypes import as_vcf
from support.populations import child_of, draw, drifted_frequencies, sites, write

from analysis.formats.genotypes import vcf
from analysis.formats.genotypes.source import open_genotypes
from analysis.formats.kinship import read_kinship
from analysis.formats.sumstats import read_sumstats
from analysis.genetics.ancestry.fitting import AncestryFit, pca, people_to_fit, place_people
from analysis.genetics.ancestry.model import load_ancestry_model
from analysis.genetics.kinship import kinship_matrix
from analysis.genetics.markers import GenotypeSubset, Markers, common_markers, shared_markers
from analysis.genetics.relatives import NO_PAIRS, find_relatives
from analysis.genetics.splits import assign_splits, lottery
from analysis.runtime.errors import InputError
from analysis.runtime.settings import canonical_build
from analysis.study.model import Study
from analysis.study.people import cohort_people
from analysis.study.registry import parameters
from analysis.study.steps import ancestry, data

SHARES = {"discovery": 0.6, "tuning": 0.1, "ensemble": 0.1, "test": 0.2}
OWN_GWAS = {"y": {"kind": "quantitative", "column": "y", "gwas": [{"cohort": "main"}]}}


def whole(genotypes, rows=None, build=None):
    variants = genotypes.variants.assign(variant=range(genotypes.n_variants))
    return GenotypeSubset(genotypes, variants, np.arange(genotypes.n_people) if rows is None else rows, build)


def shuffled(people):
    return people.iloc[np.argsort(lottery(people["id"], 1))].reset_index(drop=True)


def run_steps(people, genotypes=None, *, kinship=None, supplied=(), threshold=0.1):
    """The notebook's steps, for one cohort named `main` and no panel."""
    people = shuffled(people.assign(cohort="main", row=people["row"] if genotypes else -1))
    shared = shared_markers({"main": whole(genotypes, people["row"].to_numpy())} if genotypes else {})
    common = common_markers(shared, min_maf=0.02, max_missing=0.05, hwe_min_p=1e-6)
    tables = {"main": read_kinship(kinship)} if kinship else {}
    relatives = find_relatives(people, common, threshold=threshold, tables=tables)
    chosen = people_to_fit(people, None, common, relatives)
    fit = pca(common, people=chosen, pcs=2, max_pca_variants=2000, max_pca_people=300, jobs=1)
    placed = place_people(people, fit)
    people = assign_splits(placed, relatives.pairs, SHARES, roles={"main": "development"}, supplied=supplied)
    return people.set_index("id").sort_index(), relatives, " ".join([*relatives.notes, *fit.notes])


def on_file(path):
    genotypes = open_genotypes(path)
    return genotypes.people[["id"]].assign(row=range(genotypes.n_people)), genotypes


def problems(folder, people, parameters=None, **cohort):
    """What --check says about a cohort with this table of people."""
    people.to_csv(folder / "people.csv", index=False)
    cohorts = {"main": {"people": folder / "people.csv", **cohort}}
    study = Study(name="s", cohorts=cohorts, traits=OWN_GWAS, parameters={"ancestry": parameters or {}})
    return " ".join(dict.fromkeys([*data.people_problems(study), *ancestry.ancestry_problems(study)]))


def test_the_notebook_has_the_defaults_of_pca():
    defaults = {name: each.default for name, each in inspect.signature(pca).parameters.items()}
    notebook = parameters(Study(name="s"), "ancestry")
    shared = notebook.keys() & defaults.keys()
    assert len(shared) == 10
    assert {name: notebook[name] for name in shared} == {name: defaults[name] for name in shared}


def test_pitfall_27_splits_depend_on_neither_row_order_nor_other_columns(tmp_path):
    people = pd.DataFrame({"id": [f"{k:04}" for k in range(1000)], "ancestry": ["A"] * 700 + ["B"] * 290 + [None] * 10})
    pairs = pd.DataFrame({"id1": people["id"][:200].tolist(), "id2": people["id"][200:400].tolist(), "kinship": 0.25})
    pd.concat([pairs, pairs.rename(columns={"id1": "id2", "id2": "id1"})]).to_csv(tmp_path / "kin.csv", index=False)
    first, relatives, _ = run_steps(people, kinship=tmp_path / "kin.csv")
    second, *_ = run_steps(people.sample(frac=1, random_state=0).assign(age=50), kinship=tmp_path / "kin.csv")
    assert len(relatives.pairs) == 200
    assert first["split"].equals(second["split"])
    assert first["split"][pairs["id1"]].tolist() == first["split"][pairs["id2"]].tolist()
    tested = (first["split"] == "test").groupby(first["ancestry"]).mean()
    assert tested.to_dict() == pytest.approx({"A": 0.2, "B": 0.2, "unassigned": 0.2}, abs=0.005)


def test_pitfall_27_a_supplied_split_loses_the_relatives_of_earlier_people(tmp_path):
    people = pd.DataFrame({"id": list("abcde"), "split": ["discovery", "test", "test", "test", None]})
    (tmp_path / "kin.csv").write_text("id1,id2,kinship\nb,a,0.25\nc,d,0.25\na,c,0.06\n")
    given = {"kinship": tmp_path / "kin.csv", "supplied": ["main"]}
    assert run_steps(people, **given)[0]["split"].tolist() == ["discovery", "excluded", "test", "test", "excluded"]
    kept, _, notes = run_steps(people, **given, threshold=None)
    assert kept["split"]["b"] == "test"
    assert "kinship rule is off" in notes


def test_bad_splits_and_kinship_tables_are_refused_before_the_run(tmp_path):
    people = pd.DataFrame({"id": list("ab"), "part": ["tuning", "test"]})
    assert problems(tmp_path, people) == ""
    assert "column 'part' puts nobody in `discovery`" in problems(tmp_path, people, split_column="part")
    (tmp_path / "kin.csv").write_text("id1,id2,kinship\nx,y,0.25\n")
    assert "none of its IDs" in problems(tmp_path, people, kinship=tmp_path / "kin.csv")
    halves = {"split_shares": {"test": 0.5, "tuning": 0.5}}
    assert "discovery, tuning, ensemble, test" in problems(tmp_path, people, halves)


def test_a_kinship_table_that_makes_one_family_is_refused_before_the_run(tmp_path):
    people = pd.DataFrame({"id": [f"p{k}" for k in range(200)]})
    pd.DataFrame({"id1": "p0", "id2": people["id"][1:], "kinship": 0.12}).to_csv(tmp_path / "kin.csv", index=False)
    assert "form one family" in problems(tmp_path, people, kinship=tmp_path / "kin.csv")
    assert problems(tmp_path, people, {"kinship_threshold": 0.2}, kinship=tmp_path / "kin.csv") == ""


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [("age", "#DIV/0!", "#DIV/0!"), ("id", "p0", "duplicate"), ("exit_age", 30, "before"), ("share", 50, "proportion")],
)
def test_the_check_finds_one_bad_cell_in_the_last_row(tmp_path, column, value, words):
    people = pd.DataFrame(
        {"id": [f"p{k}" for k in range(5000)], "age": 50, "entry_age": 50, "exit_age": 60, "share": 1}
    )
    people = people.astype(object)
    people.loc[4999, column] = value
    assert words in problems(tmp_path, people, ancestry_proportions="share")


@pytest.mark.parametrize(("weights", "words"), [([1, -2], "0 or more"), ([1, None], "0 or more"), ([0, 0], "is 0")])
def test_sampling_weights_are_checked_and_carried(tmp_path, weights, words):
    people = pd.DataFrame({"id": ["a", "b"], "weight": [70, 80]})
    assert words in problems(tmp_path, people.assign(ipw=weights), weight_column="ipw")
    assert problems(tmp_path, people.assign(ipw=[0, 2.5]), weight_column="ipw") == ""
    for column, expected in (("ipw", [0, 2.5]), (None, [])):
        study = Study(name="s", cohorts={"main": {"people": tmp_path / "people.csv", "weight_column": column}})
        assert list(cohort_people(study, "main", None).get("weight", [])) == expected


def test_without_genotypes_everyone_is_unassigned_and_the_gap_is_stated():
    people, relatives, notes = run_steps(pd.DataFrame({"id": list("abcdefghij"), "pc1": np.arange(10.0)}))
    assert set(people["ancestry"]) == {"unassigned"}
    assert people["pc1"].tolist() == list(range(10))
    assert relatives.pairs.equals(NO_PAIRS)
    assert "there are no genotypes" in notes


def test_one_region_gives_neither_relatives_nor_components(reference):
    people, relatives, notes = run_steps(*on_file(reference / "data/genotypes/1kg_hgdp_chr22/ref.chr22.pgen"))
    assert relatives.pairs.empty
    assert "pc1" not in people
    assert "too few variants" in notes
    assert "No principal components" in notes


def test_one_chromosome_raises_the_threshold_instead_of_inventing_relatives(reference):
    """33 pairs exceed 0.1 on this chromosome. Those that are reported must be related over the whole genome too."""
    people, genotypes = on_file(reference / "data/genotypes/1kg_eur_chr22/1000G_eur_chr22.bed")
    _, relatives, notes = run_steps(people, genotypes)
    genome = open_genotypes(reference / "data/genotypes/1kg_genomewide/1kg_genomewide.bed")
    rows = pd.Index(genome.people["id"]).get_indexer(shuffled(people)["id"])
    assert len(relatives.pairs)
    for pair in relatives.pairs[["first", "second"]].to_numpy():
        assert kinship_matrix(genome.calls(np.arange(genome.n_variants), rows[pair]))[0, 1] > 2**-5.5  # fourth degree
    assert "by chance" in notes


def test_a_cohort_that_is_one_family_cannot_be_split(reference):
    with pytest.raises(InputError, match="form one family.*kinship_threshold"):
        run_steps(*on_file(reference / "data/genotypes/mouse_hs1940/mouse_hs1940.bed"))


def markers_shared_with_panel(folder, builds, chain=None):
    """Both files name variants by position. The panel's are 7 further on, but ten coincide with the cohort's."""
    calls, own = draw(np.random.default_rng(0), np.full((8, 400), 0.5)), sites(400, 1)
    moved = own.assign(pos=own["pos"] + np.where(own.index < 10, 50_000, 7), ref="G", alt="A")
    cohort, panel = (
        write(folder / name, each, table.assign(rsid="1:" + table["pos"].astype(str)))
        for name, each, table in (("main", calls, own), ("panel", 2 - calls, moved))
    )
    chains = Study(name="s", variants={"chains": [chain] if chain else []}).variants.chains
    first, second = (build and canonical_build(build) for build in builds)
    return shared_markers({"main": whole(cohort, build=first)}, whole(panel, build=second), chains=chains)


@pytest.mark.parametrize(("starts", "direction"), [((0, 7), ("hg19", "hg38")), ((7, 0), ("hg38", "hg19"))])
def test_markers_without_rsids_are_found_through_a_chain_in_either_direction(tmp_path, starts, direction):
    size, ends = 30_000_000, [f"chr1 99000000 + {start} {start + 30_000_000}" for start in starts]
    (tmp_path / "lift.chain").write_text(f"chain 1 {' '.join(ends)} 1\n{size}\n\n")
    chain = {"file": tmp_path / "lift.chain", "from": direction[0], "to": direction[1]}
    markers, every = markers_shared_with_panel(tmp_path, ("hg19", "hg38"), chain), np.arange(390)
    assert len(markers) == 390
    np.testing.assert_array_equal(markers.reference.calls(every), markers.cohorts["main"].calls(every))


@pytest.mark.parametrize("builds", [(None, None), ("hg19", "hg38")])
def test_pitfall_10_positions_that_coincide_by_chance_are_no_markers(tmp_path, builds):
    with pytest.raises(InputError, match="panel.bed shares only .* its `build`"):
        markers_shared_with_panel(tmp_path, builds)


def test_the_check_reads_only_the_header_of_a_vcf_panel(tmp_path, monkeypatch):
    monkeypatch.setattr(vcf, "_decode", lambda *_: pytest.fail("decoded"))
    files = {"genotypes": as_vcf(tmp_path / "p.vcf", sites(3), np.ones((3, 2), int)), "people": tmp_path / "p.csv"}
    files["people"].write_text("id,group\nperson0001,A\n")
    assert ancestry.ancestry_problems(Study(name="s", reference=files | {"label_column": "group"})) == []


def test_pitfall_27_from_files_to_a_gwas_with_people_in_two_biobanks(run_study, tmp_path):
    """No panel and no labels. The outside cohort is on another build, and holds children of the main one's people."""
    rng = np.random.default_rng(0)
    frequencies = drifted_frequencies(rng, 6000, 2, 0.05)
    main, other, outside = (draw(rng, frequencies[np.arange(n) % 2]) for n in (600, 200, 100))
    other[:, :50], outside[:, :50] = main[:, :50], child_of(rng, main[:, 100:150], outside[:, :50])
    cohorts = {}
    for name, calls, role in (
        ("main", main, "development"),
        ("other", other, "discovery"),
        ("outside", outside, "external"),
    ):
        moved = sites(6000).assign(pos=lambda table, name=name: table["pos"] + 7 * (name == "outside"))
        people = write(tmp_path / name, calls, moved).people[["id"]]
        people.assign(y=calls[10] + rng.normal(size=len(people))).to_csv(tmp_path / f"{name}.csv", index=False)
        build = "GRCh38" if name == "outside" else "GRCh37"
        cohorts[name] = {"role": role, "people": f"{name}.csv", "genotypes": f"{name}.bed", "build": build}
    traits = {"y": OWN_GWAS["y"] | {"gwas": [{"cohort": "main"}, {"cohort": "other"}]}}
    study = {
        "name": "s",
        "lessons": False,
        "cohorts": cohorts,
        "traits": traits,
        "parameters": {"gwas": {"min_people": 300}},
    }
    (tmp_path / "study.yml").write_text(yaml.safe_dump(study))
    finished, folder = run_study(tmp_path / "study.yml", "--only", "gwas", "--jobs", "1")
    assert finished.returncode == 0, finished.stderr

    people = pd.read_parquet(folder / "private/people.parquet")
    split = {name: own["split"].to_numpy() for name, own in people.groupby("cohort")}
    assert set(split["main"][:50]) == {"discovery", "excluded"}
    assert "excluded" not in split["main"][50:]
    assert ((split["main"][:50] == "discovery") == (split["other"][:50] == "excluded")).all()  # each is in one GWAS
    assert ((split["outside"][:50] == "test") == (split["main"][100:150] == "test")).all()
    stages = folder / "private/stages"
    again = load_ancestry_model(stages / "ancestry/artefacts/ancestry_model").apply(
        open_genotypes(tmp_path / "main.bed"), np.array([3])
    )
    np.testing.assert_allclose(again.filter(regex=r"pc\d"), people.iloc[[3]].filter(regex=r"pc\d"), atol=1e-4)
    index = pd.read_parquet(stages / "gwas/artefacts/cohort_gwas_index.parquet").set_index("cohort")
    assert index["n"]["main"] == 360
    assert index["note"]["other"] == "not run: fewer people than min_people"
    statistics = read_sumstats(stages / "gwas/artefacts/cohort_gwas" / index["file"]["main"])
    assert statistics.loc[statistics["neg_log10_p"].idxmax(), ["rsid", "effect_allele"]].tolist() == ["rs11", "G"]
    assert statistics["beta"].max() > 0.5


def test_supplied_proportions_stand_in_for_local_ancestry(smoke_run):
    model = load_ancestry_model(smoke_run / "private/stages/ancestry/artefacts/ancestry_model")
    genotypes = open_genotypes(next((smoke_run / "private/stages/data").rglob("diverse/*.bed")))
    pruned, dense = (
        Markers(cohorts=dict.fromkeys(["own", "plain"], whole(genotypes, np.arange(2)).at(table, None)))
        for table in (model.markers, model.local_markers)
    )
    people = pd.DataFrame(
        {"cohort": ["own", "own", "plain", "plain"], "row": [0, 1] * 2, "prop_X": [0.2, 1, None, None]}
    )
    placed = place_people(people, AncestryFit(model, pruned, local_markers=dense))
    assert placed["proportions_from"].tolist() == ["supplied"] * 2 + ["local ancestry"] * 2
    assert placed.filter(like="prop_")[:2].dropna(axis=1).to_dict("list") == {"prop_X": [0.2, 1]}
    np.testing.assert_allclose(placed.filter(like="prop_")[2:].sum(axis=1), 1)
