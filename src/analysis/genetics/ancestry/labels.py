"""Labels of genetic similarity to a reference panel's groups: a random forest on PCs, held to people's proportions.

A forest must choose among the groups that it was taught. It calls a person who is half African and half European AMR,
because only that group lies between the clusters, so its choice stands only where the person's proportions agree.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from analysis.genetics.ancestry.columns import ADMIXED, UNASSIGNED
from analysis.genetics.ancestry.proportions import Sources
from analysis.runtime.kernels import kernel

TREES = 100
UNCERTAIN, OUTLIER = "no group is probable enough", "far from the most probable group"
_USUAL = (0.025, 0.975)  # the quantiles of a panel group's proportions that count as usual for it
_DOUBT = 1.645  # standard errors: with few markers, noise alone must neither give a label nor take one away
_MARGIN = 0.1  # by which a person's proportions may lie outside those


@dataclass(frozen=True)
class Classifier:
    """The trees' nodes lie end to end in plain arrays, with each group's centre and spread, so they can be stored."""

    labels: np.ndarray
    roots: np.ndarray
    children: np.ndarray  # nodes x 2; negative at a leaf
    feature: np.ndarray
    threshold: np.ndarray
    votes: np.ndarray  # nodes x labels
    centres: np.ndarray  # labels x PCs
    precisions: np.ndarray  # labels x PCs x PCs
    farthest: np.ndarray  # the largest squared distance of each group's own members
    accuracy: np.ndarray  # of each group, out of bag

    def probabilities(self, pcs: np.ndarray) -> np.ndarray:
        used = np.array(pcs[:, : self.centres.shape[1]], np.float32, order="C")
        return _vote(used, self.roots, self.children, self.feature, self.threshold, self.votes)

    def classify(self, pcs: np.ndarray, *, min_probability: float, outlier_p: float | None) -> pd.DataFrame:
        """Return ancestry, most_similar, probability, and the `reason` why a person is unassigned."""
        probabilities = self.probabilities(pcs)
        best, probability = probabilities.argmax(axis=1), probabilities.max(axis=1)
        reason = np.full(len(pcs), None, object)
        if outlier_p is not None:
            limits = np.maximum(special.chdtri(self.centres.shape[1], outlier_p), self.farthest)
            reason[_distances(pcs, best, self.centres, self.precisions) > limits[best]] = OUTLIER
        reason[probability <= min_probability] = UNCERTAIN
        ancestry = np.where(pd.isna(reason), self.labels[best], UNASSIGNED)
        columns = {"ancestry": ancestry, "most_similar": self.labels[best], "probability": probability}
        return pd.DataFrame(columns).assign(reason=pd.Series(reason, dtype="str"))


@dataclass(frozen=True)
class UsualProportions:
    """Each of the forest's groups has a range of each source's proportion, which is wide if the group is admixed."""

    sources: np.ndarray  # their places among the forest's labels
    lowest: np.ndarray  # labels x sources
    highest: np.ndarray
    errors: np.ndarray  # sources x sources: the standard error of a share, in a mixture of those two

    def classify(
        self,
        forest: Classifier,
        pcs: np.ndarray,
        shares: np.ndarray,
        *,
        min_probability: float,
        min_proportion: float,
        outlier_p: float | None,
    ) -> pd.DataFrame:
        """Return the columns of `Classifier.classify`, with labels that agree with `shares` (people x sources).

        The forest's label stands if the person's proportions are usual in that group, or if it is their largest source
        and is not clearly below `min_proportion`. Otherwise they get the label of a source that reaches that share, or
        else are admixed. Only those far both from the forest's group and from their own mixture are unassigned.
        """
        voted = forest.classify(pcs, min_probability=0, outlier_p=outlier_p)
        best = np.searchsorted(forest.labels, voted["most_similar"].to_numpy(str))
        usual = ((shares >= self.lowest[best]) & (shares <= self.highest[best])).all(axis=1)
        first, second = np.argsort(-shares, axis=1, kind="stable")[:, :2].T
        largest = shares.max(axis=1)
        minor = (self.sources == best[:, None]) & (shares < largest[:, None])
        usual &= ~(minor & (shares < _DOUBT * self.errors[first])).any(axis=1)
        usual |= (self.sources[first] == best) & (largest + _DOUBT * self.errors[first, second] >= min_proportion)
        usual &= voted["probability"].to_numpy() > min_probability
        far = voted["reason"].notna().to_numpy(copy=True)
        if outlier_p is not None and far.any():
            far[far] = self._far_from_mixture(forest, pcs[far], shares[far], outlier_p)
        cases = [far, usual, largest >= min_proportion]
        main = forest.labels[self.sources[first]]
        ancestry = np.select(cases, [UNASSIGNED, forest.labels[best], main], ADMIXED)
        return voted.assign(ancestry=ancestry, reason=voted["reason"].where(far))

    def _far_from_mixture(self, forest: Classifier, pcs: np.ndarray, shares: np.ndarray, p: float) -> np.ndarray:
        """PCs are linear in genotypes, so a mixed person's centre and spread are the same mixture of the groups'."""
        centres, covariances = forest.centres[self.sources], np.linalg.pinv(forest.precisions[self.sources])
        deviations = pcs[:, : centres.shape[1]] - shares @ centres
        precisions = np.linalg.pinv(np.tensordot(shares, covariances, 1), hermitian=True)
        distances = np.einsum("pi,pij,pj->p", deviations, precisions, deviations)
        return distances > np.maximum(special.chdtri(centres.shape[1], p), shares @ forest.farthest[self.sources])


def fit_usual_proportions(shares: np.ndarray, labels: np.ndarray, sources: Sources) -> UsualProportions:
    """Learn the ranges from the panel's people, who have these `labels` and `shares` of the `sources`."""
    names = np.unique(labels)
    low, high = np.stack([np.quantile(shares[labels == name], _USUAL, axis=0) for name in names], axis=1)
    # However little of its own source a group may have, someone with none of it does not belong there.
    lowest = np.where(names[:, None] == sources.labels, np.maximum(low - _MARGIN, low / 2), low - _MARGIN)
    return UsualProportions(np.searchsorted(names, sources.labels), lowest, high + _MARGIN, sources.errors)


def fit_classifier(pcs: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Classifier:
    from sklearn.ensemble import RandomForestClassifier

    names, group = np.unique(np.asarray(labels, str), return_inverse=True)
    forest = RandomForestClassifier(TREES, oob_score=True, random_state=int(rng.integers(2**31))).fit(pcs, group)
    trees = [estimator.tree_ for estimator in forest.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    children = [np.column_stack([tree.children_left, tree.children_right]) for tree in trees]
    centres, precisions = _ellipsoids(pcs, group)
    distances = _distances(pcs, group, centres, precisions)
    return Classifier(
        labels=names,
        roots=roots,
        children=np.vstack([np.where(own < 0, -1, own + root) for own, root in zip(children, roots, strict=True)]),
        feature=np.concatenate([tree.feature for tree in trees]),
        threshold=np.concatenate([tree.threshold for tree in trees]),
        votes=np.vstack([tree.value[:, 0] for tree in trees]),
        centres=centres,
        precisions=precisions,
        farthest=np.array([distances[group == k].max() for k in range(len(names))]),
        accuracy=np.bincount(group, forest.oob_decision_function_.argmax(axis=1) == group) / np.bincount(group),
    )


def _ellipsoids(pcs: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group borrows a few people's worth of the pooled spread, so that a small one has a usable covariance."""
    groups, borrowed = range(group.max() + 1), pcs.shape[1]
    centres = np.array([pcs[group == k].mean(axis=0) for k in groups])
    deviations = pcs - centres[group]
    prior = borrowed * deviations.T @ deviations / len(pcs)
    members = [deviations[group == k] for k in groups]
    return centres, np.linalg.pinv([(own.T @ own + prior) / (len(own) - 1 + borrowed) for own in members])


def _distances(pcs: np.ndarray, group: np.ndarray, centres: np.ndarray, precisions: np.ndarray) -> np.ndarray:
    """Return each person's squared Mahalanobis distance from their group."""
    distances = np.empty(len(pcs))
    for k, (centre, precision) in enumerate(zip(centres, precisions, strict=True)):
        deviations = pcs[group == k, : len(centre)] - centre
        distances[group == k] = np.vecdot(deviations @ precision, deviations)
    return distances


@kernel
def _vote(
    pcs: np.ndarray,
    roots: np.ndarray,
    children: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    votes: np.ndarray,
) -> np.ndarray:
    total = np.zeros((len(pcs), votes.shape[1]))
    for person in range(len(pcs)):
        for root in roots:
            node = root
            while children[node, 0] >= 0:
                node = children[node, 0 if pcs[person, feature[node]] <= threshold[node] else 1]
            for label in range(votes.shape[1]):
                total[person, label] += votes[node, label]
        for label in range(votes.shape[1]):
            total[person, label] /= len(roots)
    return total
