"""This loads the carriers of each disease with their outcomes and scores, and checks how the study names them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd

from analysis.evaluation.sample import EVERYONE
from analysis.formats.codes import yes_no
from analysis.formats.columns import find_column, require_column
from analysis.formats.genotypes.source import genotyped_people, open_genotypes
from analysis.formats.people import People, require_overlap
from analysis.genetics.carriers import find_carriers, read_pathogenic_variants
from analysis.runtime.errors import InputError, problems_of
from analysis.study.model import Study
from analysis.study.people import people_table
from analysis.study.registry import input_check
from analysis.study.run import Run
from analysis.study.samples import load_percentiles, people_with_outcomes
from analysis.study.steps.subgroups import leading_samples


def load_people(
    run: Run, *, ancestry: str | None, max_frequency: float
) -> tuple[list[tuple[dict[str, str], pd.DataFrame]], pd.DataFrame]:
    """Return the keys and people of each disease and cohort, and a table of their sources or of what they lack.

    Only those who had no part in making the score, nor in choosing it from several, have a `percentile`.
    """
    traits = [name for name, trait in run.study.traits.items() if trait.carriers and trait.kind == "binary"]
    leading = {(each.trait, each.cohort): each for each in leading_samples(run, traits)}
    loaded, rows = [], []
    for trait, cohort in product(traits, run.study.evaluated_cohorts):
        if (sample := leading.get((trait, cohort))) is None:
            rows.append({"trait": trait, "cohort": cohort, "note": "it lacks the score"})
            continue
        status, source = carrier_status(run.study, trait, cohort, max_frequency, run.scratch)
        percentiles = load_percentiles(run, sample).iloc[:, 0]
        people = people_with_outcomes(run, trait, cohort)
        people = people.assign(carrier=people["id"].map(status), percentile=percentiles)
        people = people[people["y"].notna() & ((people["ancestry"] == ancestry) | (ancestry is None))]
        if people[["carrier", "percentile"]].notna().all(axis=1).any():
            loaded.append((sample.keys | {"group": ancestry or EVERYONE, "score": sample.z.columns[0]}, people))
            rows.append(loaded[-1][0] | {"carriers_from": source})
        else:
            who = f"nobody of ancestry {ancestry}" if ancestry else "nobody"
            note = f"{who} has the outcome, the score and a carrier status" if len(status) else source
            rows.append(sample.keys | {"note": note})
    return loaded, pd.DataFrame(rows, columns=["trait", "cohort", "score", "carriers_from", "note"])


def carrier_status(study: Study, trait: str, cohort: str, max_frequency: float, scratch: Path) -> tuple[pd.Series, str]:
    """Return 1 or 0 by ID, for those of whom it is known; and where that comes from, or why nobody's is."""
    source, nobody = study.traits[trait].carriers, pd.Series(dtype=float)
    if source is None or source.variants is None:
        name = source.column if source else None
        status = _from_column(people_table(study, cohort), name or "")
        return (nobody, f"its table of people has no column {name}") if status is None else (status, f"column {name}")
    if (path := study.cohorts[cohort].rare_genotypes) is None:
        return nobody, "it has no rare_genotypes"
    genotypes = open_genotypes(path, scratch)
    calls = find_carriers(genotypes, read_pathogenic_variants(source.variants), max_frequency=max_frequency)
    left_out = f"; {calls.too_common} left out, as commoner than {max_frequency:.3g}" if calls.too_common else ""
    if not calls.used:
        return (
            nobody,
            f"no rare variant of {source.variants.name} is in {path.name}{left_out}; check builds and alleles",
        )
    return pd.Series(calls.status, genotypes.people["id"]).dropna(), f"{source.variants.name} in {path.name}{left_out}"


def _from_column(table: People, name: str) -> pd.Series | None:
    if (column := find_column(table.columns, name)) is None:
        return None
    return yes_no(table[column], table.reading.file, plink=table.reading.plink).set_axis(table["id"]).dropna()


@input_check
def carrier_problems(study: Study) -> list[str]:
    if not any(trait.carriers for trait in study.traits.values()):
        return []
    tables = {}
    for cohort in study.evaluated_cohorts:
        with suppress(InputError, KeyError):  # The check of people reports it.
            tables[cohort] = people_table(study, cohort)
    return problems_of(_checks(study, tables))


def _checks(study: Study, tables: dict[str, People]) -> Iterator[Callable[[], object]]:
    for name, trait in study.traits.items():
        if trait.carriers:
            yield partial(_check_trait, study, name)
        if trait.carriers and trait.carriers.variants:
            yield partial(read_pathogenic_variants, trait.carriers.variants)
        if trait.carriers and (column := trait.carriers.column):
            yield from (partial(_from_column, table, column) for table in tables.values())
            if study.development in tables and not any(find_column(each, column) for each in tables.values()):
                main = tables[study.development]
                yield partial(require_column, main.columns, column, main.reading.file)
    for cohort, table in tables.items():
        if path := study.cohorts[cohort].rare_genotypes:
            yield partial(_check_people, table, path)


def _check_trait(study: Study, name: str) -> None:
    trait = study.traits[name]
    if trait.kind != "binary" or not trait.has_outcome:
        raise InputError(f"Trait {name!r} has `carriers`, which need a binary trait with an outcome; remove that key")
    sequenced = any(study.cohorts[cohort].rare_genotypes for cohort in study.evaluated_cohorts if cohort)
    if trait.carriers and trait.carriers.variants and not sequenced:
        raise InputError(f"Trait {name!r} lists its carriers' `variants`; give a cohort `rare_genotypes:` to look in")


def _check_people(table: People, path: Path) -> None:
    require_overlap(table["id"], genotyped_people(path)["id"], table.reading.file, path.name)
