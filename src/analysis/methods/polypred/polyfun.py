"""PolyFun's prior probabilities of being causal (Weissbrod et al. 2020): heritability per variant, from annotations.

A variant's own statistic never informs its prior. LD blocks are dealt into folds, and the folds into two halves.
One half's penalised stratified LD score regression ranks the other half's variants into bins; the bins'
heritabilities are then estimated afresh within that half, leaving out the variant's own fold.
"""

import numpy as np
import pandas as pd

from analysis.methods.base import Gwas

_FOLDS = 10
_MAX_RATIO = 100
_MAX_BINS, _VARIANTS_PER_BIN = 20, 5000
_PENALTIES = np.geomspace(1e-4, 1e2, 13)


def causal_priors(gwas: Gwas, annotations: np.ndarray) -> np.ndarray:
    """Return relative probabilities, at most 100 times each other, and flat if the annotations predict nothing."""
    fold = pd.factorize(gwas.table["block"])[0] % _FOLDS
    priors = np.ones(len(fold))
    if not annotations.shape[1] or fold.max() < _FOLDS - 1:
        return priors
    design = np.column_stack([np.ones(len(fold), np.float32), annotations / annotations.std(axis=0)])
    design[:, 1:] -= design[:, 1:].mean(axis=0)
    scores = _ld_scores(gwas, design)
    response, weights = _response(gwas, scores[:, 0])
    count = int(np.clip(len(fold) // (2 * _VARIANTS_PER_BIN), 2, _MAX_BINS))

    moments, bins = _moments(scores, gwas.n, response, weights, fold), np.zeros(len(fold), int)
    for half in (0, 1):
        bins[fold % 2 == half] = _bins((design @ _ridge(moments[1 - half :: 2]))[fold % 2 == half], count)

    moments = _moments(_ld_scores(gwas, np.eye(count, dtype=np.float32)[bins]), gwas.n, response, weights, fold)
    for own in range(_FOLDS):
        variances = _non_negative(moments[own % 2 :: 2].sum(axis=0) - moments[own])
        if variances.any():
            priors[fold == own] = np.maximum(variances / variances.max(), 1 / _MAX_RATIO)[bins[fold == own]]
    return priors


def _ld_scores(gwas: Gwas, design: np.ndarray) -> np.ndarray:
    """Sum each column over a variant's block, weighted by r² less its sampling bias."""
    scores, bias = np.empty(design.shape, np.float32), 1 / (gwas.ld.effective_people - 2)
    for part, matrix in gwas.blocks():
        scores[part] = (1 + bias) * (matrix**2 @ design[part]) - bias * design[part].sum(axis=0)
    return scores


def _response(gwas: Gwas, ld_score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return chi-squared less 1, and LD score regression's weights. Outliers get none."""
    chi2, ld_score = ((gwas.table["beta"] / gwas.table["se"]) ** 2).to_numpy(float), np.maximum(ld_score, 1)
    expected = 1 + max(chi2.mean() - 1, 0) * ld_score / ld_score.mean()
    return chi2 - 1, (chi2 <= max(80, 0.001 * gwas.n.max())) / (ld_score * expected**2)


def _moments(
    scores: np.ndarray, n: np.ndarray, response: np.ndarray, weights: np.ndarray, fold: np.ndarray
) -> np.ndarray:
    """Return each fold's weighted cross-products of the predictors and, last, the response.

    Centring within the fold stands for the regression's intercept.
    """
    moments = np.zeros((_FOLDS, scores.shape[1] + 1, scores.shape[1] + 1))
    for each in np.unique(fold[weights > 0]):
        rows = fold == each
        columns = np.column_stack([scores[rows] * (n[rows] / n.mean())[:, None], response[rows]])
        columns -= np.average(columns, axis=0, weights=weights[rows])
        moments[each] = (columns.T * weights[rows]) @ columns
    return moments


def _ridge(moments: np.ndarray) -> np.ndarray:
    """Solve at the penalty that best predicts a left-out fold. The first coefficient is not penalised."""
    total = moments.sum(axis=0)
    penalised = np.diag(total)[:-1] * (np.arange(len(total) - 1) > 0)

    def solve(training: np.ndarray, penalty: float) -> np.ndarray:
        free = len(penalised) if np.isfinite(penalty) else 1
        gram = training[:free, :free] + np.diag(penalised[:free] * np.nan_to_num(penalty))
        return np.pad(np.linalg.lstsq(gram, training[:free, -1])[0], (0, len(penalised) - free))

    def error(penalty: float) -> float:
        contrasts = [np.append(solve(total - held, penalty), -1) for held in moments]
        return sum(contrast @ held @ contrast for contrast, held in zip(contrasts, moments, strict=True))

    return solve(total, min([np.inf, *_PENALTIES], key=error)).astype(np.float32)


def _bins(values: np.ndarray, count: int) -> np.ndarray:
    """Cluster by one-dimensional k-means, with Lloyd's steps from evenly spaced centres."""
    centres = np.linspace(np.quantile(values, 0.001), np.quantile(values, 0.999), count)
    for _ in range(20):
        bins = np.searchsorted((centres[1:] + centres[:-1]) / 2, values)
        sizes = np.bincount(bins, minlength=count)
        centres = np.sort(np.divide(np.bincount(bins, values, count), sizes, out=centres, where=sizes > 0))
    return bins


def _non_negative(moments: np.ndarray) -> np.ndarray:
    """Solve non-negative least squares from a square root of the cross-products."""
    from scipy.optimize import nnls

    values, vectors = np.linalg.eigh(moments)
    root = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T
    present = np.diag(moments)[:-1] > 0
    return nnls(root[:, :-1] * present, root[:, -1])[0]
