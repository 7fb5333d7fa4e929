"""Loads the weights, tables of scores and cohorts of the scoring notebook, checks them, and saves its results."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from analysis.evaluation.sample import EVERYONE, pc_columns
from analysis.evaluation.sampling import reference_weights
from analysis.formats.catalog import download_score, is_catalog_id
from analysis.formats.codes import code_text
from analysis.formats.columns import find_column
from analysis.formats.genotypes.source import existing_files, genotyped_people, open_genotypes
from analysis.formats.people import PEOPLE_SPELLINGS
from analysis.formats.score_tables import read_score_metadata, read_scores, score_scale
from analysis.formats.tables import read_table, table_columns
from analysis.formats.weights import read_weight_sets, read_weights_header
from analysis.genetics.locate import build_problems, locate, read_rsids
from analysis.genetics.normalisation import Normalisation, percentile_of
from analysis.genetics.scoring import cohorts as scored_in
from analysis.genetics.scoring.cohorts import PANEL, CohortScore, FrozenScores, GenotypedCohort, RawScore, ScoredCohort
from analysis.genetics.scoring.matching import KEYS, Key, MatchedScore, ScoreInfo, match_score
from analysis.genetics.scoring.model import ScoreModel, combine
from analysis.methods.names import METHOD_NAMES
from analysis.runtime.errors import InputError, problems_of, suggestion
from analysis.runtime.files import atomic, file_name
from analysis.runtime.input_files import genotype_format
from analysis.runtime.model_store import load_part, save_model
from analysis.study.model import Imported, ScoreTable, Study, Weights
from analysis.study.registry import declare, input_check, input_summary, parameters
from analysis.study.run import Run

_LABELS = ["cohort", "id", *KEYS]
_FILTERS = ["trait", "cohort"]  # plain text: a reader skips no row group by a categorical column
_SCHEMA = pa.schema(
    [(name, pa.string() if name in _FILTERS else pa.dictionary(pa.int32(), pa.string())) for name in _LABELS]
    + [(name, pa.float64()) for name in ("raw", "z", "percentile")]
)
_RESERVED = (*METHOD_NAMES, "ensemble", "consensus")
_RENAME_WEIGHTS = "Give that entry of `weights` another `name`."
_PLINK_NAMES = ("SCORE", "SCORE1", "SCORESUM")
_LARGEST_DECODED = 200 << 20  # bytes of VCF or BGEN that --check reads through, to list its variants

declare("scores", _SCHEMA.names)
declare("score_info", [field.name for field in fields(ScoreInfo)])
declare("dropped_scores", scored_in.DROPPED_COLUMNS)


def scored_cohorts(run: Run) -> dict[str, ScoredCohort]:
    """Load the people of each evaluated cohort, in the order of their IDs, with their sampling weights."""
    cohorts = {}
    for name in run.study.evaluated_cohorts:
        people = run.load("people", cohort=name).sort_values("id", ignore_index=True)
        shared_axes = "pcs_from" in people and bool((people["pcs_from"] == "model").any())
        cohort = ScoredCohort(name, people.astype({"ancestry": "category"}), shared_axes)
        weights = {
            trait: reference_weights(
                people, cohort.fitting, _outcomes(run, cohort, trait)["y"].to_numpy(float), settings.prevalence
            )
            for trait, settings in run.study.traits.items()
            if settings.prevalence or run.study.cohorts[name].weight_column
        }
        cohorts[name] = replace(cohort, sampling_weights=weights)
    return cohorts


def _outcomes(run: Run, cohort: ScoredCohort, trait: str) -> pd.DataFrame:
    columns = ["id", "y", "measurement"]
    known = (
        run.load("phenotypes", columns, trait=trait, cohort=cohort.name)
        if run.has("phenotypes")
        else pd.DataFrame(columns=columns)
    )
    return known.astype({"id": "str"}).set_index("id").reindex(cohort.people["id"]).astype(float)


def reference_panel(run: Run, cohorts: Mapping[str, ScoredCohort]) -> ScoredCohort | None:
    """Load the panel's unrelated people, if some cohort's PCs are on their axes."""
    if not (run.study.reference and run.has("reference_people") and any(each.shared_axes for each in cohorts.values())):
        return None
    people = run.load("reference_people")
    people = people[people["unrelated"]].assign(split=None).reset_index(drop=True)
    return ScoredCohort(PANEL, people, True) if pc_columns(people) else None


def home_cohort(study: Study) -> str | None:
    """Name the cohort to whose variants weights are matched: the development cohort, if it has genotypes."""
    return next((name for name in study.evaluated_cohorts if study.cohorts[name].genotypes), None)


def home_variants(run: Run, panel: ScoredCohort | None) -> tuple[pd.DataFrame, np.ndarray]:
    """Load the variants to which weights are matched, and mark those that the panel has too."""
    study, home = run.study, home_cohort(run.study)
    if home is None or not (run.has("fits") or any(trait.weights for trait in study.traits.values())):
        return pd.DataFrame(), np.zeros(0, bool)
    variants = run.load("variants", cohort=home)
    in_panel = np.zeros(len(variants), bool)
    if panel and study.reference:
        theirs = run.reference_genotypes().variants
        in_panel[locate_in(study, variants, theirs, study.reference.build, "The reference panel")["row"]] = True
    return variants, in_panel


def locate_in(study: Study, sites: pd.DataFrame, variants: pd.DataFrame, build: str | None, name: str) -> pd.DataFrame:
    """Locate sites of the home cohort among `variants`, and ask for a chain file if another build hides them all."""
    home, chains = study.cohorts[str(home_cohort(study))].build, study.variants.chains
    strand = {"same_strand": study.variants.same_strand, "infer_strand": True}
    located = locate(sites, variants, builds=(home, build), chains=chains, name=name, **strand)
    if located.empty and build and (problems := build_problems(variants, build, home, chains, name)):
        raise InputError(*problems)
    return located


def fitted_weights(run: Run) -> Iterator[tuple[ScoreInfo, pd.DataFrame]]:
    """Load each set of weights that was fitted in this study."""
    fits = run.load("fits") if run.has("fits") and home_cohort(run.study) else pd.DataFrame(columns=["file"])
    for fit in fits[fits["file"].fillna("") != ""].to_dict("records"):
        included = () if fit["includes_cohorts"] is None else tuple(fit["includes_cohorts"])
        info = ScoreInfo(
            fit["trait"],
            fit["discovery"],
            fit["score"],
            "fitted",
            includes_cohorts=included,
            overlap_declared=fit["overlap_declared"],
        )
        yield info, pd.read_parquet(run.folder("fitted_weights") / fit["file"], columns=["variant", "weight"])


def imported_weights(study: Study) -> Iterator[tuple[ScoreInfo, pd.DataFrame, dict[str, Any]]]:
    """Read each imported score, one file at a time, with the options of `match_score` that the study file sets."""
    home, seen = home_cohort(study), set()
    entries = [(trait, entry) for trait, settings in study.traits.items() for entry in settings.weights if home]
    rsids = read_rsids(study.variants.rsids) if entries else None
    for trait, entry in entries:
        target = study.cohorts[str(home)].build
        file = download_score(entry.file.name, target) if _is_remote(entry) else entry.file
        tables = read_weight_sets(file, columns=entry.columns)
        for name, table in zip(_score_names(entry, list(tables)), tables.values(), strict=True):
            if (trait, name) in seen:
                raise InputError(f"traits.{trait}.weights: two scores are named {name!r}. {_RENAME_WEIGHTS}")
            seen.add((trait, name))
            publication = entry.publication or table.reading.header.get("pgp_id")
            info = replace(_imported(trait, name, "weights", entry), publication=publication, date=entry.published)
            options = {"builds": (_weights_build(entry, table.reading.build), target), "chains": study.variants.chains}
            yield info, table, options | {"rsids": rsids, "same_strand": study.variants.same_strand, "name": file.name}


def save_unmatched(run: Run, info: ScoreInfo, matched: MatchedScore) -> MatchedScore:
    """Write a score's lost rows to private/unmatched, and return it without them."""
    if matched.dropped is not None and len(matched.dropped):
        with atomic(run.export(f"private/unmatched/{file_name(info.trait)}/{file_name(info.score)}.parquet")) as file:
            matched.dropped.to_parquet(file, index=False)
    return replace(matched, dropped=None)


def genotyped_cohorts(
    run: Run, model: ScoreModel, cohorts: Mapping[str, ScoredCohort], panel: ScoredCohort | None
) -> dict[str, GenotypedCohort]:
    """Open the genotypes of the panel, if given, and of each cohort, and locate the model's variants in them."""
    study, home, targets = run.study, home_cohort(run.study), {}
    if not len(model.constants):
        return {}
    if panel and study.reference:
        genotypes = run.reference_genotypes()
        located = locate_in(study, model.variants, genotypes.variants, study.reference.build, "The reference panel")
        targets[PANEL] = GenotypedCohort(panel, genotypes, located)
    for name in (name for name in cohorts if study.cohorts[name].genotypes):
        located = model.at_home()
        if name != home:
            variants = run.load("variants", cohort=name).query("scorable").reset_index(drop=True)
            located = locate_in(study, model.variants, variants, study.cohorts[name].build, f"Cohort {name!r}")
        targets[name] = GenotypedCohort(cohorts[name], run.genotypes(name), located)
    return targets


def score_tables(study: Study, cohorts: Mapping[str, ScoredCohort]) -> list[tuple[ScoreInfo, RawScore]]:
    """Read the scores that were computed elsewhere. Each is compared within its own cohort, as its scale is unknown."""
    scores = []
    for trait in study.traits:
        for cohort in cohorts.values():
            for info, table, scale in _read_tables(study, trait, cohort.name):
                values = table.reindex(cohort.people["id"]).to_numpy(float).T
                scores += [
                    (each, RawScore(each.key, cohort, own, cohort, own, scale))
                    for each, own in zip(info, values, strict=True)
                ]
    return scores


def _read_tables(study: Study, trait: str, cohort: str) -> Iterator[tuple[list[ScoreInfo], pd.DataFrame, str]]:
    entries = [entry for entry in study.traits[trait].scores if (entry.cohort or study.development) == cohort]
    tables = [_read_table(study, entry) for entry in entries]
    uses = Counter(name for table, _ in tables for name in table)
    for entry, (table, scale) in zip(entries, tables, strict=True):
        names = [entry.file.stem if uses[name] > 1 and name in _PLINK_NAMES else name for name in table]
        yield [_imported(trait, name, "table", entry) for name in names], table, scale


def _read_table(study: Study, entry: ScoreTable) -> tuple[pd.DataFrame, str]:
    usual = study.cohorts[entry.cohort or study.development].id_column
    table = read_scores(entry.file, entry.id_column, entry.columns, usual=usual)
    _refuse_reserved(table.columns, entry.file, "Rename that column, or leave it out with `columns`.")
    for name in table if entry.scale == "percentile" else ():
        known, where = table[name].dropna(), f"{entry.file.name}, column {name!r}"
        if not (inside := known.between(0, 100)).all():
            raise InputError(f"{where}: {known[~inside].iloc[0]:g} is not a percentile from 0 to 100. Correct `scale`.")
        if known.nunique() > 2 and known.max() <= 1:
            raise InputError(
                f"{where}: no percentile is above {known.max():g}. If these are fractions, multiply by 100."
            )
    return table, score_scale(entry.file) if entry.scale == "raw" else entry.scale


def _imported(trait: str, score: str, origin: str, entry: Imported) -> ScoreInfo:
    included, declared = tuple(entry.includes_cohorts or ()), entry.includes_cohorts is not None
    return ScoreInfo(
        trait,
        EVERYONE,
        score,
        origin,
        entry.comparator,
        includes_cohorts=included,
        overlap_declared=declared,
    )


def _is_remote(entry: Weights) -> bool:
    return is_catalog_id(entry.file.name) and not entry.file.exists()


def _score_names(entry: Weights, found: list[str]) -> list[str]:
    names = (
        found if entry.name is None else [entry.name] if len(found) == 1 else [f"{entry.name}_{each}" for each in found]
    )
    _refuse_reserved(names, entry.file, _RENAME_WEIGHTS)
    return names


def _refuse_reserved(names: Iterable[str], file: Path, fix: str) -> None:
    if taken := [name for name in names if name.casefold() in _RESERVED]:
        raise InputError(
            *(f"{file.name}: the name {name!r} is reserved for a score made here. {fix}" for name in taken)
        )


def _weights_build(entry: Weights, stated: str | None) -> str | None:
    """Return the build of the positions. The file's own word counts, unless the study file contradicts it."""
    if entry.build and stated and entry.build != stated:
        raise InputError(
            f"{entry.file.name}: its header puts the positions on {stated}, but `build` says {entry.build}. "
            "Remove `build` from that entry, or correct the header."
        )
    return stated or entry.build


def save_scores(
    run: Run, scored: Sequence[CohortScore], cohorts: Mapping[str, ScoredCohort], described: Iterable[ScoreInfo]
) -> pd.DataFrame:
    """Write `scores` and `score_info`, and return the latter."""
    _refuse_repeats((each.cohort, *each.key) for each in scored)
    info = _score_info(run.study, described)
    info = info[pd.MultiIndex.from_frame(info[KEYS]).isin([each.key for each in scored])]
    run.save("score_info", info)
    write_scores(run, "scores", scored, cohorts)
    return info


def _refuse_repeats(keys: Iterable[Key]) -> None:
    for (cohort, trait, _, score), times in Counter(keys).items():
        if times > 1:
            raise InputError(
                f"traits.{trait}: two scores of cohort {cohort!r} are named {score!r}. Give one of `weights` a `name`, "
                "or rename a table's column."
            )


def _score_info(study: Study, described: Iterable[ScoreInfo]) -> pd.DataFrame:
    """Give each score one row, however many cohorts supply it, with the trait's `score_metadata` and `comparators`."""
    rows = pd.DataFrame(map(asdict, described), columns=[field.name for field in fields(ScoreInfo)])
    info = rows.groupby(KEYS, sort=False, as_index=False).agg(
        origin=("origin", "first"),
        comparator=("comparator", "any"),
        publication=("publication", "first"),
        date=("date", "first"),
        includes_cohorts=("includes_cohorts", lambda lists: sorted(set().union(*lists))),
        overlap_declared=("overlap_declared", "any"),
    )
    info = info.astype({"publication": "str", "date": "datetime64[us]", "comparator": bool, "overlap_declared": bool})
    for name, trait in study.traits.items():
        imported = (info["trait"] == name) & (info["origin"] != "fitted")
        scores = info.loc[imported, "score"]
        if unknown := [each for each in trait.comparators if each not in set(scores)]:
            raise InputError(
                f"traits.{name}.comparators: no imported score is named {unknown[0]!r}. "
                f"{suggestion(unknown[0], scores)}"
            )
        info.loc[imported, "comparator"] |= scores.isin(trait.comparators)
        if trait.score_metadata and len(scores):
            listed = read_score_metadata(trait.score_metadata, scores.tolist()).set_axis(scores.index)
            for column in ("publication", "date"):
                info[column] = listed[column].astype(info[column].dtype).reindex(info.index).fillna(info[column])
    return info


def write_scores(run: Run, table: str, scored: Sequence[CohortScore], cohorts: Mapping[str, ScoredCohort]) -> None:
    """Write the artefact `table`, in a row group for each trait and cohort, and copy it to private/scores."""
    blocks = defaultdict(list)
    for each in scored:
        blocks[each.trait, each.cohort].append(each)
    options = {"use_dictionary": _LABELS, "dictionary_pagesize_limit": 1 << 30, "write_statistics": _FILTERS}
    with atomic(run.table_file(table)) as partial, pq.ParquetWriter(partial, _SCHEMA, **options) as writer:
        for (_, cohort), block in blocks.items():
            ids = pa.array(cohorts[cohort].people["id"].tolist(), pa.string())
            writer.write_table(pa.Table.from_batches([_rows(each, ids) for each in block]), row_group_size=1 << 26)
    with atomic(run.export(f"private/scores/{run.stage}.parquet")) as partial:
        shutil.copyfile(run.table_file(table), partial)


def _rows(scored: CohortScore, ids: pa.Array) -> pa.RecordBatch:
    people = np.flatnonzero(~np.isnan(scored.raw)).astype(np.int32)
    raw, z = (values if len(people) == len(ids) else values[people] for values in (scored.raw, scored.z))
    first = pa.array(np.zeros(len(people), np.int32))
    columns = {name: pa.DictionaryArray.from_arrays(first, [getattr(scored, name)]) for name in ("discovery", "score")}
    columns |= {name: pa.repeat(getattr(scored, name), len(people)) for name in _FILTERS}
    columns |= {"id": pa.DictionaryArray.from_arrays(people, ids), "raw": raw, "z": z}
    return pa.record_batch(columns | {"percentile": raw if scored.raw_is_percentile else percentile_of(z)}, _SCHEMA)


def save_scoring_model(run: Run, frozen: FrozenScores, scored: Sequence[CohortScore], min_match: float) -> None:
    """Store all that `prsbook apply` needs to give new people these scores."""
    names, model = (*KEYS, "cohort", "fitted_on"), frozen.model
    normalisations = [
        {name: getattr(each, name) for name in names} | {"model": each.stored_normalisation} for each in scored
    ]
    parts: dict[str, Any] = {"normalisations.json": normalisations}
    if run.study.cohorts:
        parts["people.json"] = {"sex_0_is_unknown": bool((sex_cells(run.study) == "2").any())}
    if frozen.home:
        missing = run.load("variants", ["missing"], cohort=frozen.home)["missing"].reindex(model.variants["variant"])
        used = model.effect_sizes().sign()
        call_rate = 1 - missing.fillna(0).to_numpy() @ used / used.sum(axis=0).clip(min=1)
        settings = {"cohort": frozen.home, "same_strand": run.study.variants.same_strand, "min_match": min_match}
        parts |= {
            "settings.json": settings | {"build": run.study.cohorts[frozen.home].build},
            "variants.parquet": model.variants,
            "scores.parquet": frozen.scores.assign(constant=model.constants, call_rate=call_rate),
            "by_genotype.parquet": model.by_genotype,
            "weights.npz": model.weights,
        }
    save_model(run.folder("scoring_model"), parts)


def sex_cells(study: Study) -> pd.Series:
    """Read the development cohort's sexes as its table of people writes them, if it has such a table and column."""
    cohort = study.cohorts[study.development]
    if cohort.people is None or cohort.people.suffix in (".fam", ".psam", ".sample"):
        return pd.Series(dtype="str")
    column = find_column(
        table_columns(cohort.people), *filter(None, [cohort.columns.get("sex"), *PEOPLE_SPELLINGS["sex"]])
    )
    return code_text(read_table(cohort.people, columns=[column])[column]) if column else pd.Series(dtype="str")


def load_model(folder: Path) -> tuple[ScoreModel, pd.DataFrame]:
    """Load the frozen weights, and the trait, discovery and score of each of their columns."""
    variants, scores, by_genotype = (
        load_part(folder, f"{name}.parquet") for name in ("variants", "scores", "by_genotype")
    )
    return ScoreModel(variants, load_part(folder, "weights.npz"), scores["constant"].to_numpy(), by_genotype), scores


def load_normalisations(folder: Path) -> dict[str, dict[Key, Normalisation]]:
    """Load the normalisations by cohort, and then by trait, discovery and score."""
    cohorts: dict[str, dict[Key, Normalisation]] = {}
    for each in load_part(folder, "normalisations.json"):
        cohorts.setdefault(each["cohort"], {})[tuple(each[key] for key in KEYS)] = Normalisation(**each["model"])
    return cohorts


@input_check
def check_scoring_inputs(study: Study) -> list[str]:
    """Open the genotypes, read the top of each weight file, and read each table of scores to its end."""
    paths = [each.genotypes for each in (*study.cohorts.values(), study.reference) if each and each.genotypes]
    problems = problems_of(partial(_check_genotypes, path) for path in paths)
    for trait in study.traits if study.cohorts else ():
        problems += _trait_problems(study, trait)
    return problems


def _check_genotypes(path: Path) -> None:
    for file in existing_files(path):
        if genotype_format(file) in ("vcf", "bgen"):  # whose variants are known only after a pass over the whole file
            genotyped_people(file)
    if genotype_format(path) in ("bed", "pgen"):
        open_genotypes(path)


def _trait_problems(study: Study, trait: str) -> list[str]:
    settings, found = study.traits[trait], list[Key]()

    def weights(entry: Weights) -> None:
        genotyped = [name for name in study.evaluated_cohorts if study.cohorts[name].genotypes]
        names = _checked_header(study, entry)
        found.extend((cohort, trait, EVERYONE, name) for name in names for cohort in genotyped)

    def table(entry: ScoreTable) -> None:
        cohort, names = entry.cohort or study.development, _read_table(study, entry)[0].columns
        if cohort not in study.evaluated_cohorts:
            raise InputError(
                f"{entry.file.name}: cohort {cohort!r} serves only for discovery, so its scores would go unused. "
                "Give it `role: external`, or remove that entry of `scores`."
            )
        found.extend((cohort, trait, EVERYONE, name) for name in names if name not in _PLINK_NAMES)

    checks = [
        *(partial(weights, each) for each in settings.weights),
        *(partial(table, each) for each in settings.scores),
    ]
    checks += [partial(read_score_metadata, settings.score_metadata)] if settings.score_metadata else []
    return problems_of([*checks, partial(_refuse_repeats, found)])


def _checked_header(study: Study, entry: Weights) -> list[str]:
    if _is_remote(entry):
        return _score_names(entry, [entry.file.name])
    header, home = read_weights_header(entry.file, columns=entry.columns), home_cohort(study)
    held = pd.DataFrame([{"rsid" if role == "marker" else role: 1 for role in header.mapping}])
    builds = _weights_build(entry, header.build), study.cohorts[home].build if home else None
    if problems := build_problems(held, *builds, study.variants.chains, entry.file.name):
        raise InputError(*problems)
    return _score_names(entry, list(header.weights) or [header.name])


@input_summary
def preview_scores(study: Study) -> Iterator[str]:
    """Match the weights to the genotypes as the run will, and name each score that it would drop."""
    listed = {}
    for name, cohort in study.cohorts.items():
        if path := cohort.genotypes:
            if (
                genotype_format(path) in ("bed", "pgen")
                or sum(each.stat().st_size for each in existing_files(path)) <= _LARGEST_DECODED
            ):
                listed[name] = open_genotypes(path).variants
            variants = f" and {len(listed[name]):,} variants" if name in listed else ""
            yield f"{name}: genotypes of {len(genotyped_people(path)):,} people{variants}"
    known = {
        name: listed[name] for name in study.evaluated_cohorts if name in listed and not study.cohorts[name].impute
    }
    for trait, settings in study.traits.items():
        later = [entry for entry in settings.weights if _is_remote(entry) or home_cohort(study) not in known]
        yield from (f"{trait}: {entry.file.name} is matched to the genotypes when the study runs" for entry in later)
        now = settings.model_copy(update={"weights": [entry for entry in settings.weights if entry not in later]})
        yield from _previewed_weights(study.model_copy(update={"traits": {trait: now}}), known)
        for cohort_name in study.evaluated_cohorts:
            for info, table, _ in _read_tables(study, trait, cohort_name):
                empty = [each.score for each, name in zip(info, table, strict=True) if table[name].isna().all()]
                yield from (
                    f"{trait}: {name} would be dropped in {cohort_name}: {scored_in.NO_VALUES}" for name in empty
                )


def _previewed_weights(study: Study, variants: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    home, floor = str(home_cohort(study)), parameters(study, "scoring")["min_match"]
    for info, weights, options in imported_weights(study):
        imputed_well = ~(variants[home].reindex(columns=["info"])["info"] < (study.variants.min_info or 0))
        matched = match_score(weights, variants[home].assign(scorable=imputed_well), min_match=floor, **options)
        summary, name = matched.log.summary if matched.log else {}, f"{info.trait}: {info.score}"
        if matched.terms is None:
            why = scored_in.too_few(summary["matched"], matched.n_variants, floor)
            yield f"{name} would be dropped: {why}; {summary['likely_cause']}"
            continue
        yield (
            f"{name} has {summary['matched']:,} of {matched.n_variants:,} variants "
            f"({summary['share_of_variants']:.0%}) and {summary['share_of_weight']:.0%} of its weight in {home}"
        )
        model = combine([matched.terms], variants[home])
        for other in (other for other in variants if other != home):
            located = locate_in(study, model.variants, variants[other], study.cohorts[other].build, f"Cohort {other!r}")
            if (held := model.terms_held(located)[0]) < floor * matched.n_variants:
                yield f"{name} would be dropped in {other}: {scored_in.too_few(held, matched.n_variants, floor)}"
