"""This module lists the files that a study names."""

import re
from pathlib import Path

from analysis.runtime.input_files import genotype_files
from analysis.runtime.named_files import Input, paths_in
from analysis.study.model import Study

_CATALOG_ID = re.compile(r"PGS\d{6}")
_GENOTYPE_KEYS = ("genotypes", "rare_genotypes", "panel")


def find_inputs(study: Study, simulation: Path) -> list[Input]:
    """List every file of the user's, with its companions, but no simulated file or PGS Catalog ID."""
    inputs = []
    for key, path in paths_in(study, ()):
        if not path.is_relative_to(simulation) and not (_CATALOG_ID.fullmatch(path.name) and not path.exists()):
            files = genotype_files(path) if key[-1] in _GENOTYPE_KEYS or "{chrom}" in str(path) else [path]
            inputs.append(Input(".".join(key), files or [path]))
    return inputs
