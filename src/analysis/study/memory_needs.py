"""This module estimates roughly how much memory a stage will take, from the sizes of what earlier stages made."""

import pyarrow.parquet

from analysis.runtime.memory import GB
from analysis.runtime.run_folder import RunFolder
from analysis.study.context import Context

_KERNEL, _PER_THREAD = 0.3 * GB, 0.1 * GB
# Bytes for each row of an artefact that the stage reads. Fitted to the peaks of the long benchmarks.
_BYTES_PER_ROW = {"cohort_people": 4000, "people": 1500, "usable_variants": 1000, "phenotypes": 150, "scores": 40}
_FITTING_BYTES_PER_VARIANT = 2000
_BYTES_PER_GWAS_BYTE = 10


def estimate_bytes(stage: str, context: Context, folder: RunFolder) -> float:
    plan, weights = context.stages[stage], dict(_BYTES_PER_ROW)
    if not any(cohort.genotypes for cohort in context.study.cohorts.values()):
        weights["cohort_people"] = weights["people"]
    if "fitted_weights" in plan.makes:
        weights["usable_variants"] += _FITTING_BYTES_PER_VARIANT
    files = [file for name in plan.upstream for file in context.place(folder, name).artefacts.glob("*.parquet")]
    needed = [file for file in files if file.stem in plan.needs and file.stem in weights]
    held = sum(weights[file.stem] * pyarrow.parquet.read_metadata(file).num_rows for file in needed)
    if "gwas_studies" in plan.makes:
        gwas = [each.file for trait in context.study.traits.values() for each in trait.gwas if each.file]
        held += _BYTES_PER_GWAS_BYTE * max((file.stat().st_size for file in gwas if file.is_file()), default=0)
    return _KERNEL + _PER_THREAD * context.jobs + held
