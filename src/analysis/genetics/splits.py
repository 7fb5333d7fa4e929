"""Families, and splits of people that keep them together.

People come in the order of their `lottery` numbers, and `pairs` (first, second) holds relatives' positions in it.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from analysis.runtime.errors import InputError

DUPLICATE = 2**-1.5  # the kinship above which two records are of one person, or of identical twins
SPLITS = ("discovery", "tuning", "ensemble", "test")
EXCLUDED = "excluded"
_SPLIT_OF_ROLE = {"discovery": "discovery", "external": "test"}
_LARGE_FAMILY = 50


def lottery(ids: pd.Series, seed: int) -> np.ndarray:
    """Return a random number for each person that depends on the seed and their ID alone."""
    return pd.util.hash_array((f"{seed}:" + ids.astype(str)).to_numpy(object), categorize=False)


def families(n_people: int, pairs: pd.DataFrame) -> np.ndarray:
    """Return the position of each person's family head, the first of all who are linked to them by pairs."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(pairs)), (pairs["first"], pairs["second"])), shape=(n_people, n_people))
    component = connected_components(links, directed=False)[1]
    return np.unique(component, return_index=True)[1][component]


def unrelated(n_people: int, pairs: pd.DataFrame) -> np.ndarray:
    """Return a mask of people among whom there is no pair. Those with the fewest relatives are kept first."""
    ends = pairs[["first", "second"]].to_numpy(int)
    ends = np.vstack([ends, ends[:, ::-1]])
    ends = ends[np.argsort(ends[:, 0], kind="stable")]
    starts = np.searchsorted(ends[:, 0], np.arange(n_people + 1))
    counts, keep = np.diff(starts), np.ones(n_people, bool)
    order = np.argsort(counts, kind="stable")
    for person in order[counts[order] > 0]:
        if keep[person]:
            keep[ends[starts[person] : starts[person + 1], 1]] = False
    return keep


def pairs_among(labels: pd.Index, pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the pairs with both people in `labels`, as positions in it."""
    inside = pairs.assign(first=labels.get_indexer(pairs["first"]), second=labels.get_indexer(pairs["second"]))
    return inside[(inside["first"] >= 0) & (inside["second"] >= 0)].reset_index(drop=True)


def draw_splits(heads: np.ndarray, strata: np.ndarray, shares: dict[str, float]) -> np.ndarray:
    """The families of each stratum stand in line, by their `heads`, and the line is cut at the shares."""
    line = pd.DataFrame({"size": np.bincount(heads, minlength=len(heads)), "stratum": strata})
    sizes = line.groupby("stratum")["size"]
    middle = (sizes.cumsum() - line["size"] / 2) / sizes.transform("sum")
    cuts = np.cumsum(list(shares.values())) / sum(shares.values())
    return np.array(list(shares), object)[np.searchsorted(cuts, middle.to_numpy()[heads])]


def relatives_of_earlier_splits(splits: pd.Series, pairs: pd.DataFrame, order: Sequence[str]) -> np.ndarray:
    """Return a mask of the people who would be used to judge something that one of their relatives helped to make."""
    step = splits.map({name: k for k, name in enumerate(order)}).to_numpy(float)
    first, second = pairs["first"].to_numpy(int), pairs["second"].to_numpy(int)
    later = np.zeros(len(splits), bool)
    later[first[step[first] > step[second]]] = True
    later[second[step[second] > step[first]]] = True
    return later


def assign_splits(
    people: pd.DataFrame,
    pairs: pd.DataFrame,
    shares: dict[str, float],
    *,
    roles: Mapping[str, str],
    supplied: Collection[str] = (),
) -> pd.DataFrame:
    """Add `family` and `split`. Whoever has a relative in an earlier split, of any cohort, is `excluded`.

    So is the second record of anyone in two cohorts' GWAS, which a meta-analysis takes to be independent.
    `roles` gives each cohort's role. The cohorts in `supplied` have their own `split`, which is used instead of a draw.
    """
    given = people["split"] if "split" in people else pd.Series(np.nan, people.index)
    split = pd.Series(np.nan, people.index, "str")
    for name, role in roles.items():
        own = people.index[people["cohort"] == name]
        if role != "development":
            wanted = _SPLIT_OF_ROLE[role]
            split[own] = np.where((given[own] == wanted) | (name not in supplied), wanted, EXCLUDED)
        elif name in supplied:
            split[own] = given[own].fillna(EXCLUDED)
        elif shares:
            heads = families(len(own), pairs_among(own, pairs))
            _check_families(name, heads, shares)
            split[own] = draw_splits(heads, people.loc[own, "ancestry"].to_numpy(), shares)
    split[relatives_of_earlier_splits(split, pairs, SPLITS)] = EXCLUDED
    twins = pairs[pairs["kinship"] > DUPLICATE]
    first, second = (people.assign(split=split).loc[twins[end]].reset_index() for end in ("first", "second"))
    twice = (first["split"] == "discovery") & (second["split"] == "discovery") & (first["cohort"] != second["cohort"])
    split[twins["second"].to_numpy()[twice]] = EXCLUDED
    return people.assign(split=split, family=families(len(people), pairs))


def describe_splits(people: pd.DataFrame) -> pd.DataFrame:
    """Count the people of each cohort, group and split."""
    groups = people.assign(split=people["split"].fillna("all")).rename(columns={"ancestry": "group"})
    table = groups.groupby(["cohort", "group", "split"]).size().rename("n").reset_index()
    order = {name: k for k, name in enumerate((*SPLITS, EXCLUDED))}
    table = table.sort_values("split", key=lambda names: names.map(order), kind="stable")
    return table.sort_values(["cohort", "group"], kind="stable", ignore_index=True)


def splits_side_by_side(counts: pd.DataFrame) -> pd.DataFrame:
    """Turn the rows of `describe_splits` into a column for each split."""
    wide = counts.pivot(index=["cohort", "group"], columns="split", values="n").fillna(0).rename_axis(columns=None)
    return wide[[name for name in (*SPLITS, EXCLUDED, "all") if name in wide]].astype(int)


def split_notes(splits: pd.Series, shares: dict[str, float]) -> list[str]:
    """Say which of the splits that the study needs are empty in the development cohort."""
    present = set(splits)
    if not shares:
        return ["Nothing is fitted or tuned on these people, so they need no splits."]
    return [f"Nobody is in the {name} split, so what needs it is not fitted." for name in shares if name not in present]


def _check_families(cohort: str, heads: np.ndarray, shares: dict[str, float]) -> None:
    largest = np.bincount(heads).max()
    if largest > max(_LARGE_FAMILY, min(shares.values()) * len(heads)):
        raise InputError(
            f"In cohort {cohort!r}, {largest / len(heads):.0%} of the people form one family, which is more than a "
            "split holds. Raise parameters.ancestry.kinship_threshold, or set it to null to split them regardless."
        )


def chosen_shares(needed: dict[str, float], chosen: dict[str, float]) -> dict[str, float]:
    """Return the `needed` splits, with the user's shares if they name them all."""
    if not chosen:
        return needed
    if set(chosen) != set(needed) or abs(sum(chosen.values()) - 1) > 1e-6:
        raise InputError(
            f"parameters.ancestry.split_shares is {chosen}, but it must add up to 1 and name exactly the splits that "
            f"this study needs: {', '.join(needed) or 'none'}."
        )
    return {name: chosen[name] for name in needed}
