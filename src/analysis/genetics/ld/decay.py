"""What LD stores look like: their sizes, and how fast correlation fades with distance."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from analysis.genetics.ld.store import LdStore

_EDGES_KB = np.array([0, 5, 10, 20, 35, 50, 75, 100, 150, 200, 300, 500])
_BLOCKS, _VARIANTS_PER_BLOCK = 40, 300
_THINNED_BLOCK = 1500  # variants; a denser block's first few would span too little


def describe_stores(stores: Mapping[str, LdStore], lacking: Mapping[str, str]) -> pd.DataFrame:
    """Return a row for each store, and one with a `note` for each key that is `lacking` a store."""
    rows: list[dict[str, object]] = [
        {
            "ld": key,
            "source": ld.description["source"],
            "panel_size": ld.n_people,
            "variants": ld.bounds[-1],
            "blocks": len(ld.blocks),
            "largest_block": np.diff(ld.bounds).max(),
            "cuts": ld.description["cuts"],
            "note": "",
            "mean_ld_score": ld.variants["ld_score"].mean(),
        }
        for key, ld in stores.items()
    ]
    counts = ["panel_size", "variants", "blocks", "largest_block"]
    rows += [{"ld": key, "note": note} for key, note in lacking.items()]
    table = pd.DataFrame(rows, columns=["ld", "source", *counts, "cuts", "note", "mean_ld_score"])
    return table.astype(dict.fromkeys(counts, "Int64")).sort_values("ld", ignore_index=True)


def decay_table(stores: Mapping[str, LdStore]) -> pd.DataFrame:
    """Stack the `ld_decay` of each store (`ld`), with its `panel_size`."""
    parts = [ld_decay(ld).assign(ld=key, panel_size=ld.n_people) for key, ld in stores.items()]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=["panel_size"])


def ld_decay(ld: LdStore) -> pd.DataFrame:
    """Return the mean r² (`r2`, less what sampling adds) by distance (`kb`), in blocks spread along the genome."""
    sums = np.zeros((3, len(_EDGES_KB) + 1))
    for block in ld.blocks[:: len(ld.blocks) // _BLOCKS + 1]:
        rows = np.arange(*ld.bounds[block : block + 2])
        rows = rows[:: max(1, len(rows) // _THINNED_BLOCK)][:_VARIANTS_PER_BLOCK]
        pairs, pos = np.triu_indices(len(rows), 1), ld.variants["pos"].iloc[rows].to_numpy(float)
        kb, r2 = np.abs(pos[pairs[0]] - pos[pairs[1]]) / 1000, ld.matrix(block, rows)[pairs] ** 2
        bins = np.digitize(kb, _EDGES_KB)
        sums += [
            np.bincount(bins, each, sums.shape[1]) for each in (None, kb, r2 - (1 - r2) / (ld.effective_people - 2))
        ]
    counts, distance, squares = sums[:, :-1][:, sums[0, :-1] > 0]
    return pd.DataFrame({"kb": distance / counts, "r2": squares / counts})


def shared_squares(stores: Mapping[str, LdStore], size: int = 80) -> pd.DataFrame:
    """Return `r2` for each pair, `first` and `second`, of one run of variants, in each of the two largest panels."""
    largest, parts = sorted(stores.items(), key=lambda item: -item[1].n_people)[:2], []
    for key, ld in largest:
        lead = largest[0][1]
        chosen = lead.variants["variant"].to_numpy()[lead.rows(int(np.diff(lead.bounds).argmax()))][:size]
        rows = pd.Index(ld.variants["variant"]).get_indexer(chosen)
        blocks = np.where(rows >= 0, ld.variants["block"].to_numpy()[rows], -1)
        squares = np.zeros((len(chosen), len(chosen)))
        for block in set(blocks) - {-1}:
            here = np.argsort(rows)[blocks[np.argsort(rows)] == block]
            squares[np.ix_(here, here)] = ld.matrix(block, rows[here]) ** 2
        first, second = np.indices(squares.shape).reshape(2, -1)
        pairs = {"first": first, "second": second, "r2": squares.ravel()}
        parts.append(pd.DataFrame({"ld": key, **pairs, "panel_size": ld.n_people}))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=["panel_size"])
