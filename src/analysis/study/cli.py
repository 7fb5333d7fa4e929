"""This is the command line. Its exit status is 0 when done, 2 for bad input and 1 if a stage failed."""

import argparse
import gc
import sys
from collections.abc import Sequence
from pathlib import Path

from analysis.runtime.errors import InputError, report_failure
from analysis.runtime.kernel_server import YOUNG_OBJECTS
from analysis.runtime.notebook_file import parameter_listing
from analysis.runtime.settings import canonical_build
from analysis.runtime.tasks import available_cpus
from analysis.study.loading import load_project
from analysis.study.runner import Runner, StageError
from analysis.study.stages import bundled, find_stages, notebook_folder


def main(arguments: Sequence[str] | None = None) -> int:
    # nbformat's validator would spend seconds building this optional grammar of IRIs, which no notebook holds.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    gc.set_threshold(YOUNG_OBJECTS)
    parser = _parser()
    given = list(sys.argv[1:] if arguments is None else arguments)
    own = given[: given.index("--")] if given[:1] == ["lab"] and "--" in given else given
    options, others = parser.parse_known_args(own)
    if others and options.command is not _lab:
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    options.jupyter = [*others, *given[len(own) + 1 :]]
    try:
        return options.command(options) or 0
    except (InputError, StageError, OSError, KeyboardInterrupt) as error:
        return report_failure(error)


def _runner(options: argparse.Namespace) -> Runner:
    local_demo = Path("params", "demo.yml")
    study = options.study or (local_demo if local_demo.exists() else bundled("params") / "demo.yml")
    project = load_project(study, options.output, options.set)
    return Runner(project, jobs=options.jobs or available_cpus(), scheduler=options.scheduler)


def _run(options: argparse.Namespace) -> None:
    runner = _runner(options)
    if options.check:
        from analysis.study.preview import preview

        preview(runner, options.only, force=options.force)
    else:
        print(f"Report: {runner.run(options.only, force=options.force)}")


def _lab(options: argparse.Namespace) -> int:
    from analysis.study.lab import prepare_lab, start_lab

    runner = _runner(options)
    stage = options.stage and runner.stage_named(options.stage, "--stage")
    wanted = runner.plans[stage].upstream if stage else runner.wanted([options.through] if options.through else [])
    again = [str(runner.project.file.resolve()), f"--output={runner.folder.root}", f"--jobs={runner.jobs}"]
    again += [f"--set={setting}" for setting in options.set]
    failure = prepare_lab(runner, wanted, again + [f"--scheduler={options.scheduler}"] * bool(options.scheduler))
    status = report_failure(failure) if failure else 0
    if options.prepare:
        return status
    address = [f"--{name}={value}" for name in ("ip", "port") if (value := getattr(options, name))]
    return start_lab(runner, stage or next(iter(runner.keys)), [*address, *options.jupyter])


def _init(options: argparse.Namespace) -> None:
    from analysis.study.lab import copy_project

    copy_project(options.folder)


def _parameters(options: argparse.Namespace) -> None:
    print(parameter_listing(find_stages(notebook_folder(Path("study.yml").resolve())), options.stages))


def _compare(options: argparse.Namespace) -> None:
    from analysis.report.comparison import compare_runs

    print(compare_runs(options.first, options.second, options.tolerance))


def _apply(options: argparse.Namespace) -> None:
    from analysis.report.person_page import person_pages, write_pages
    from analysis.runtime.input_files import genotype_source
    from analysis.runtime.tasks import Tasks
    from analysis.study.applying import command
    from analysis.study.applying.finished_run import FinishedRun
    from analysis.study.applying.new_people import NewFiles

    run, tasks = FinishedRun.open(options.run), Tasks(options.jobs or available_cpus())
    tables = command.score_files(run, options.scores)
    genotypes = genotype_source(options.genotypes, options.sample_file)
    files = NewFiles(options.people, genotypes, options.build, options.id_column, tables)
    command.check_output(run, files, options.output, options.format, force=options.force)
    applied = command.apply_run(
        run, files, options.trait, scores_only=options.scores_only, min_called=options.min_called, tasks=tasks
    )
    if options.pages is not None:
        pages = person_pages(
            applied.people, applied.scores, applied.risks, applied.measurements, run.facts, options.pages
        )
        write_pages(pages, options.output / "pages", force=options.force)
    command.write_results(applied, options.output, options.format)
    for warning in applied.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    print(f"Results: {options.output} (people: {len(applied.people):,})")


def _count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "prsbook", description="A polygenic risk score study to read, re-run and teach from."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    study = argparse.ArgumentParser(add_help=False)
    study.add_argument("study", nargs="?", type=Path, metavar="STUDY.yml", help="default: the demo")
    study.add_argument("--output", type=Path, metavar="DIR", help="the run folder (default: outputs/NAME)")
    study.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="such as seed=2 or benchmark.pcs=10"
    )
    study.add_argument("--jobs", type=_count, metavar="N", help="threads (default: the cores that are allowed)")
    study.add_argument("--scheduler", metavar="ADDRESS", help="send the long tasks to this Dask scheduler")

    run = commands.add_parser("run", parents=[study], help="execute a study and write its report")
    run.add_argument("--only", action="append", default=[], metavar="STAGE", help="this stage, after what it needs")
    run.add_argument("--force", action="store_true", help="run stages that are up to date, or replace another study")
    run.add_argument("--check", action="store_true", help="check the inputs and say what would run")
    run.set_defaults(command=_run)

    lab = commands.add_parser(
        "lab",
        parents=[study],
        help="open a study's notebooks in JupyterLab",
        epilog="Other options, such as --no-browser, and all that follows `--` are passed on to JupyterLab.",
    )
    lab.add_argument("--stage", metavar="STAGE", help="open this lesson, by name or number, after what it needs")
    lab.add_argument("--through", help=argparse.SUPPRESS)  # for a lesson that asks for a later stage's table
    lab.add_argument("--ip", help="the address on which JupyterLab listens")
    lab.add_argument("--port", type=_count, help="and its port")
    lab.add_argument("--prepare", action="store_true", help="prepare the notebooks without starting JupyterLab")
    lab.set_defaults(command=_lab)

    init = commands.add_parser("init", help="copy the notebooks and study files for editing")
    init.add_argument("folder", type=Path, metavar="DIR")
    init.set_defaults(command=_init)

    parameters = commands.add_parser("parameters", help="list the analysis choices, with their defaults")
    parameters.add_argument("stages", nargs="*", metavar="STAGE", help="default: all")
    parameters.set_defaults(command=_parameters)

    compare = commands.add_parser("compare", help="show how two finished runs differ")
    compare.add_argument("first", type=Path, metavar="RUN")
    compare.add_argument("second", type=Path, metavar="OTHER_RUN")
    compare.add_argument("--tolerance", type=float, default=1e-9, help="smaller changes do not count as moves")
    compare.set_defaults(command=_compare)

    apply = commands.add_parser("apply", help="apply a finished run's models to new people, without refitting")
    apply.add_argument("run", type=Path, metavar="RUN", help="the run folder, which is only read")
    apply.add_argument("--output", type=Path, metavar="DIR", required=True, help="for the tables of results")
    apply.add_argument("--genotypes", type=Path, action="append", metavar="FILE", help="as in a study; repeatable")
    apply.add_argument("--sample-file", type=Path, metavar="FILE", help="one .sample for all BGEN files")
    apply.add_argument("--build", type=canonical_build, help="of the genotypes (default: the study's)")
    apply.add_argument("--scores", action="append", default=[], metavar="[TRAIT=]FILE", help="a table of scores")
    apply.add_argument("--people", type=Path, metavar="FILE", help="age, sex, risk factors and so on")
    apply.add_argument("--id-column", metavar="NAME", help="default: the study's, or a usual name")
    apply.add_argument("--trait", action="append", default=[], metavar="TRAIT", help="default: all")
    apply.add_argument("--scores-only", action="store_true", help="leave out the risk models and cut-offs")
    apply.add_argument("--min-called", type=float, default=0.9, metavar="SHARE", help="of a score (default: 0.9)")
    apply.add_argument("--format", choices=["csv", "parquet"], default="csv", help="of the results")
    apply.add_argument("--pages", nargs="*", metavar="ID", help="write a page to print for these people, or for all")
    apply.add_argument("--force", action="store_true", help="replace earlier results in DIR")
    apply.add_argument("--jobs", type=_count, metavar="N", help="threads (default: the cores that are allowed)")
    apply.set_defaults(command=_apply)
    return parser
