"""The project's own study files, from an empty run folder to the report, on two cores."""

import os
import tempfile
from pathlib import Path

import harness

PAPERS = ["agreement_paper", "all_of_us_paper", "ensemble_paper"]


def time_study(work: str, name: str, output: Path, *settings: str) -> None:
    timing = harness.watched_study(harness.ROOT / "params" / f"{name}.yml", output, *settings)
    harness.report(work, timing, note=timing.result)


def main(long: bool) -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["NUMBA_CACHE_DIR"] = str(scratch / "kernels")
        time_study("smoke.yml, on a machine's first run", "smoke", scratch / "first")
        time_study("smoke.yml", "smoke", scratch / "smoke")
        time_study("demo.yml", "demo", scratch / "demo")
        time_study("The same, with nothing changed", "demo", scratch / "demo")
        margin = "--set=equivalence.rope_margins=[0.03, 0.01, 0.005]"
        time_study("The same, after changing one ROPE margin", "demo", scratch / "demo", margin)
        for paper in PAPERS if long else []:
            time_study(f"{paper}.yml", paper, scratch / paper)


if __name__ == "__main__":
    harness.run(main)
