"""The shareable copy of an executed notebook."""

import copy
from collections.abc import Callable
from typing import Any

from analysis.privacy.rounding import DisclosureError

WITHHELD = (
    "*An output that did not pass through `run.show` is withheld, as it could describe single people. "
    "It is in the copy under `private/stages`.*"
)


def shareable(notebook: dict[str, Any], *, private: bool, clean: Callable[[str], str]) -> dict[str, Any]:
    """Keep what passed the gate. Warnings go, as they quote paths and data, and other output stays only if public."""
    result = copy.deepcopy(notebook)
    metadata = result["metadata"]
    kept = {"version": metadata["papermill"]["version"], "parameters": metadata["papermill"]["parameters"]}
    result["metadata"] = {key: metadata[key] for key in ("kernelspec", "language_info") if key in metadata}
    result["metadata"]["papermill"] = kept | {"exception": None}
    for cell in result["cells"]:
        cell["metadata"] = {key: value for key, value in cell["metadata"].items() if key in ("tags", "jupyter")}
        if cell["cell_type"] == "code":
            outputs = [output for output in cell["outputs"] if output.get("name") != "stderr"]
            if private and "lesson" not in cell["metadata"].get("tags", []) and any(map(_is_toy, outputs)):
                line = "".join(cell["source"]).partition("\n")[0]
                raise DisclosureError(f"`toy=True` is for made-up numbers, in cells tagged `lesson`; not for `{line}`.")
            cell["outputs"] = [_shareable_output(output, private, clean) for output in outputs]
    return result


def _is_toy(output: dict[str, Any]) -> bool:
    return output.get("metadata", {}).get("prsbook", {}).get("toy", False)


def _shareable_output(output: dict[str, Any], private: bool, clean: Callable[[str], str]) -> dict[str, Any]:
    if "prsbook" in output.get("metadata", {}):
        return output
    if private:
        return {"output_type": "display_data", "data": {"text/markdown": WITHHELD}, "metadata": {}}
    if "text" in output:
        return output | {"text": clean("".join(output["text"]))}
    data = output.get("data", {})
    return output | {
        "data": {kind: clean("".join(value)) if kind.startswith("text/") else value for kind, value in data.items()}
    }
