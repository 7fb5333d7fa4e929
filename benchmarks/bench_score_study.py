"""A study of two tables, from CSV to report with the default parameters, on two cores."""

import sys
import tempfile
from pathlib import Path

import harness
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import yaml
from scipy.special import expit

ANCESTRIES = {"EUR": 0.587, "AFR": 0.208, "AMR": 0.174, "EAS": 0.012, "CSA": 0.01, "MID": 0.009}
PCS = 10


def write_csv(path: Path, table: pd.DataFrame) -> None:
    pyarrow.csv.write_csv(pa.Table.from_pandas(table.round(6)), path)


def write_study(folder: Path, people: int, traits: int, scores: int) -> Path:
    """Raw scores that shift with ancestry, share part of their error, and differ in accuracy."""
    rng = np.random.default_rng(1)
    group = rng.choice(len(ANCESTRIES), people, p=list(ANCESTRIES.values()))
    pcs = rng.normal(size=(len(ANCESTRIES), PCS))[group] + 0.3 * rng.normal(size=(people, PCS))
    table = pd.DataFrame({"IID": np.arange(people) + 1_000_000, "age": rng.uniform(20, 90, people).round(1)})
    table = table.assign(sex=rng.choice(["F", "M"], people), ancestry=np.array(list(ANCESTRIES))[group])
    table[[f"PC{number + 1}" for number in range(PCS)]] = pcs
    described = {}
    for trait in (f"disease{number + 1}" for number in range(traits)):
        genetic, shared = rng.normal(size=(2, people, 1))
        liability = np.sqrt(0.4) * genetic[:, 0] + np.sqrt(0.6) * rng.normal(size=people) + 0.02 * table["age"]
        table[trait] = (liability > liability.quantile(0.897)).astype(int)
        accuracy = np.linspace(0.15, 0.35, scores)
        error = 0.55 * shared + 0.835 * rng.normal(size=(people, scores))
        raw = accuracy * genetic + np.sqrt(1 - accuracy**2) * error + 0.3 * pcs[:, :4] @ rng.normal(size=(4, scores))
        names = [f"score{number + 1:02}" for number in range(scores)]
        write_csv(folder / f"{trait}.csv", table[["IID"]].join(pd.DataFrame(raw, columns=names)))
        about = {"score": names, "publication": np.arange(scores) // 2, "year": 2013 + 12 * np.arange(scores) // scores}
        write_csv(folder / "published.csv", pd.DataFrame(about))
        described[trait] = {"kind": "binary", "column": trait, "prevalence": 0.103, "heritability": 0.4}
        described[trait] |= {"scores": [f"{trait}.csv"], "score_metadata": "published.csv"}
    write_csv(folder / "people.csv", table)
    study = {"name": "scores", "cohorts": {"biobank": {"people": "people.csv"}}, "traits": described}
    (folder / "study.yml").write_text(yaml.safe_dump(study))
    return folder / "study.yml"


def add_follow_up(study: Path) -> Path:
    """An epidemiologist's columns: sites, batches, a clinical score with blanks, censoring and competing death."""
    rng, people = np.random.default_rng(2), pd.read_csv(study.parent / "people.csv")
    n, ill = len(people), people["disease1"] == 1
    years = rng.uniform(2, 15, n)
    people = people.assign(
        site=rng.choice([f"site{k}" for k in range(20)], n),
        batch=rng.integers(100, size=n),
        smoking=rng.choice(["never", "former", "current"], n),
        pce=pd.Series(expit(0.04 * people["age"] - 5 + 0.4 * ill + rng.normal(0, 0.5, n))).mask(rng.random(n) < 0.15),
        entry_age=people["age"],
        exit_age=people["age"] + years,
        onset=(people["age"] + years * rng.uniform(-0.2, 1, n)).where(ill),
        died=(rng.random(n) < 0.1).astype(int),
    )
    write_csv(study.parent / "people.csv", people)
    described = yaml.safe_load(study.read_text())
    described["traits"]["disease1"] |= {"onset_column": "onset", "horizon": 10, "clinical_score": "pce"}
    described["traits"]["disease1"] |= {"covariates": ["site", "batch"], "subgroups": ["sex", "age", "smoking"]}
    study.write_text(yaml.safe_dump(described))
    return study


def time_study(people: int, traits: int, scores: int, *, follow_up: bool = False) -> None:
    """From an empty run folder to the report, and then `apply` on the same people."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        study = write_study(folder, people, traits, scores)
        timing = harness.watched_study(add_follow_up(study) if follow_up else study, folder / "run")
        work = f"{people:,} people, {traits} x {scores} scores{', with follow-up and covariates' * follow_up}"
        harness.report(f"CSV to report: {work}", timing, note=timing.result)
        options = ["--people", folder / "people.csv", "--output", folder / "new", "--format", "parquet", "--jobs", 2]
        tables = [f"--scores={file.stem}={file}" for file in folder.glob("disease*.csv")]
        command = [sys.executable, "-m", "analysis.study", "apply", folder / "run", *options, *tables]
        harness.report("The same people through `apply`", harness.watched_command(command))


def main(long: bool) -> None:
    time_study(3000, 1, 3)
    time_study(171_095, 1, 48)
    time_study(20_000, 1, 5, follow_up=True)
    if long:
        time_study(200_000, 1, 5, follow_up=True)
        time_study(20_000, 1, 300)
        time_study(20_000, 30, 5)


if __name__ == "__main__":
    harness.run(main)
