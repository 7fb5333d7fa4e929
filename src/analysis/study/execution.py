"""A stage's kernel is given its notebook with the study's values, and its environment."""

import os
import re
from importlib import metadata
from typing import TYPE_CHECKING, Any

from analysis.runtime.kernel_server import KernelServer
from analysis.runtime.parameter_cells import with_values
from analysis.runtime.run_folder import RunFolder
from analysis.runtime.source import reached_modules
from analysis.study.context import RUN_VARIABLE
from analysis.study.stages import Stage

if TYPE_CHECKING:
    from nbformat import NotebookNode

ONE_BLAS_THREAD = dict.fromkeys(
    ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
# Nearly every notebook comes to import these, most of them only when it first draws or reads a table.
_COMMON_MODULES = (
    *("ipykernel.kernelapp", "ipykernel.debugger", "analysis.study.run", "pyarrow.dataset", "seaborn"),
    *("matplotlib.backends.backend_agg", "matplotlib.backends.backend_pdf", "fontTools.subset"),
)


def kernel_server(folder: RunFolder) -> KernelServer:
    environment = {"MPLBACKEND": "module://matplotlib_inline.backend_inline"} | dict(os.environ) | ONE_BLAS_THREAD
    environment |= {RUN_VARIABLE: str(folder.root)}
    environment |= {"PYTHONHASHSEED": "0"}  # so that the order of a set cannot change a table
    return KernelServer(environment, _COMMON_MODULES)


def preloaded(stage: Stage) -> list[str]:
    """List what the server loads before it forks this stage's kernel, so that later kernels need not load it again."""
    slow = re.findall(r"^(?:import|from) (statsmodels[\w.]*)", "\n".join(stage.sources("code")), re.MULTILINE)
    compiled = "analysis.runtime.kernels" in reached_modules(stage.modules)
    return [*stage.modules, *slow, *["analysis.runtime.compiling:warm_up"] * compiled]


def parameterised(stage: Stage, parameters: dict[str, Any], *, lessons: bool) -> NotebookNode:
    """Return the notebook with the study's values in the place of its defaults."""
    import nbformat

    notebook = nbformat.read(stage.path, as_version=4)
    notebook.cells = [cell for cell in notebook.cells if lessons or "lesson" not in cell.metadata.get("tags", [])]
    defaults = stage.resolve({})
    changed = {name: value for name, value in parameters.items() if value != defaults[name]}
    for cell in notebook.cells:
        if "parameters" in cell.metadata.get("tags", []):
            cell.source = with_values(cell.source, changed)
    notebook.metadata["papermill"] = {"version": metadata.version("papermill"), "parameters": changed}
    return notebook
