"""Principal components of genotypes, and the projection of new people onto them."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg, sparse

from analysis.formats.genotypes.packing import CALL_OF_CODE
from analysis.genetics.centred import Centred, blocks_of
from analysis.genetics.lookup import add_over_variants, sum_over_people
from analysis.genetics.markers import MarkerSource
from analysis.runtime.tasks import SERIAL, Tasks

_MARKERS_PER_TASK = 4096
_SPARE_VECTORS = 6
_MOST_PASSES = 30
_RESIDUAL = 1e-3  # of each eigenpair, relative to its eigenvalue; the eigenvalue's own error is about its square
_EXACT_BELOW = 400  # people
_SIGNATURE_COLUMNS = 32
_SAME_PERSON = 7.0  # squared distance of signatures: about 64 between strangers, 32 between siblings


@dataclass(frozen=True)
class Pca:
    """The axes are frozen. Genotypes are centred on 2 x `frequencies` and scaled by sqrt(2p(1 - p))."""

    frequencies: np.ndarray
    loadings: np.ndarray  # markers x PCs, of unit length
    variance_shares: np.ndarray
    shrinkage: np.ndarray  # how far out a new person lands on each PC, relative to a like person of the fit
    signs: np.ndarray  # markers x 32 of +1 and -1: sums under them tell the people of the fit from new ones
    signatures: np.ndarray  # those sums, for the people of the fit

    @property
    def weights(self) -> np.ndarray:
        """Return what `scores` needs the standardised genotypes multiplied by."""
        return np.hstack([self.loadings, self.signs / np.sqrt(len(self.signs))])

    def scores(self, sums: np.ndarray) -> np.ndarray:
        """Return people x PCs. Those who helped to fit the axes, known by their genotypes, are not corrected."""
        plain, signatures = np.split(sums, [len(self.shrinkage)], axis=1)
        lengths, fitted = np.square(self.signatures).sum(axis=1), []
        for some in blocks_of(signatures.astype(np.float32)):
            closeness = 2 * some @ self.signatures.T
            closeness -= lengths
            fitted.append(np.square(some).sum(axis=1) - closeness.max(axis=1) < _SAME_PERSON)
        return np.where(np.concatenate(fitted)[:, None], plain, plain / self.shrinkage)


@dataclass(frozen=True)
class _Standardised:
    """These packed markers x people stand for calls less their mean, times `scale`, with 0 for a missing call."""

    block: Centred
    scale: np.ndarray
    uncalled: sparse.csr_array

    @classmethod
    def read(cls, source: MarkerSource) -> _Standardised:
        block = Centred.of_packed(np.vstack([source.packed(places) for places in source.blocks]), source.n_people)
        starts, people = replace(block).missing  # of a copy, so that the block does not keep them too
        entries = np.ones(len(people), np.float32), people.astype(np.int32), starts.astype(np.int32)
        return cls(block, inverse_sd(block.mean / 2), sparse.csr_array(entries, (len(block), source.n_people)))

    def times(self, columns: np.ndarray) -> np.ndarray:
        columns = columns.astype(np.float32, order="C", copy=False)
        among_called = columns.sum(axis=0, dtype=float) - self.uncalled @ columns
        centred = sum_over_people(self.block.rows, columns) - self.block.mean[:, None] * among_called
        return centred * self.scale[:, None]

    def transposed_times(self, weights: np.ndarray) -> np.ndarray:
        sums = np.zeros((self.block.n_people, weights.shape[1]))
        add_over_variants(self.block.rows, _centred_codes(self.block.mean), weights * self.scale[:, None], sums)
        return sums


def fit_pca(source: MarkerSource, components: int, rng: np.random.Generator, tasks: Tasks = SERIAL) -> Pca:
    """Find the leading components of unrelated people, by block Lanczos on the people x people matrix."""
    tasks, spans = tasks.local(), blocks_of(np.arange(len(source.variants)), _MARKERS_PER_TASK)
    pieces = tasks.map(_Standardised.read, map(source.take, spans))
    frequencies = np.concatenate([piece.block.mean for piece in pieces]) / 2
    components = min(components, source.n_people - 1, len(frequencies))
    values, vectors, probes, images = _eigenpairs(pieces, source.n_people, components, rng, tasks)

    loadings = np.vstack([piece.times(vectors) for piece in pieces])
    loadings /= np.maximum(np.linalg.norm(loadings, axis=0), 1e-30)
    loadings *= np.sign(loadings[np.abs(loadings).argmax(axis=0), np.arange(components)])
    signs = rng.choice(np.array([-1, 1], np.int8), (len(frequencies), _SIGNATURE_COLUMNS))
    sums = sum(piece.transposed_times(signs[span]) for piece, span in zip(pieces, spans, strict=True))
    trace = sum(piece.block.sum_squares @ piece.scale**2 for piece in pieces)
    shrinkage = _shrinkage(values, vectors, trace, probes, images)
    signatures = np.asarray(sums / np.sqrt(len(signs)), np.float32)
    return Pca(frequencies, loadings, values / trace, shrinkage, signs, signatures)


def inverse_sd(frequencies: np.ndarray) -> np.ndarray:
    variance = 2 * frequencies * (1 - frequencies)
    return np.divide(1, np.sqrt(variance), out=np.zeros(len(variance)), where=variance > 0)


def standardised_sums(
    source: MarkerSource, frequencies: np.ndarray, weights: np.ndarray, tasks: Tasks = SERIAL
) -> tuple[np.ndarray, np.ndarray]:
    """Return standardised genotypes (people x markers) times `weights`, and each person's call rate.

    Sums are divided by that share, so that missing calls do not pull a person towards the middle.
    """
    weights = weights * inverse_sd(frequencies)[:, None]
    spans = blocks_of(np.arange(len(frequencies)), _MARKERS_PER_TASK)
    pieces = [(source.take(span), 2 * frequencies[span], weights[span]) for span in spans]
    sums, uncalled = np.zeros((source.n_people, weights.shape[1])), np.zeros(source.n_people)
    for piece_sums, piece_uncalled in tasks.stream(_sum_piece, pieces, "Projecting"):
        sums += piece_sums
        uncalled += piece_uncalled
    call_rate = 1 - uncalled / len(frequencies)
    return sums / np.where(call_rate > 0, call_rate, np.nan)[:, None], call_rate


def _sum_piece(piece: tuple[MarkerSource, np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Picking people out of packed rows costs more than the sums do, so most of a file is summed whole."""
    source, means, weights = piece
    in_file = source.genotypes.n_people
    whole = 2 * source.n_people > in_file
    read = source.of_people(np.arange(in_file)) if whole else source
    sums, uncalled = np.zeros((read.n_people, weights.shape[1])), np.zeros((read.n_people, 1))
    for places in blocks_of(np.arange(len(means)), 512):
        packed = read.packed(places)
        add_over_variants(packed, _centred_codes(means[places]), weights[places], sums)
        add_over_variants(packed, (CALL_OF_CODE < 0)[None], np.ones((len(places), 1)), uncalled)
    chosen = source.people if whole else slice(None)
    return sums[chosen], uncalled[chosen, 0]


def _centred_codes(means: np.ndarray) -> np.ndarray:
    return np.where(CALL_OF_CODE < 0, 0, CALL_OF_CODE - means[:, None])


def _gram_times(vectors: np.ndarray, piece: _Standardised) -> np.ndarray:
    return piece.transposed_times(piece.times(vectors))


def _eigenpairs(
    pieces: list[_Standardised], n_people: int, count: int, rng: np.random.Generator, tasks: Tasks
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the leading eigenvalues and vectors of XX', the random starting vectors, and XX' times those."""
    width = n_people if n_people < max(_EXACT_BELOW, 4 * count) else count + _SPARE_VECTORS
    size = width * min(_MOST_PASSES, n_people // width)
    basis, projected = np.empty((n_people, size), order="F"), np.zeros((size, size))
    fresh = rng.standard_normal((n_people, width))
    for end in range(width, size + 1, width):
        newest, earlier = slice(end - width, end), basis[:, : end - width]
        fresh = np.linalg.qr(fresh).Q
        fresh -= earlier @ (earlier.T @ fresh)  # again, as once is not enough when the new directions are nearly spent
        basis[:, newest] = fresh = np.linalg.qr(fresh).Q
        image = sum(tasks.stream(partial(_gram_times, fresh), pieces), np.zeros(fresh.shape))
        if end == width:
            first_image = image
        projected[newest, :end] = image.T @ basis[:, :end]
        values, rotation = linalg.eigh(projected[:end, :end], subset_by_index=(end - count, end - 1))
        fresh = image - basis[:, :end] @ projected[newest, :end].T  # all that XX' takes outside the basis
        if (np.linalg.norm(fresh @ rotation[newest], axis=0) < _RESIDUAL * values).all():
            break
    return values[::-1], basis[:, :end] @ rotation[:, ::-1], basis[:, :width], first_image


def _shrinkage(
    values: np.ndarray, vectors: np.ndarray, trace: float, probes: np.ndarray, images: np.ndarray
) -> np.ndarray:
    """An eigenvalue d is its true value t plus noise that only the people of the fit share; new people keep t / d.

    For Marchenko-Pastur noise with mean m and variance m s, d = t + m t / (t - s). Estimating s from the rest of the
    spectrum, instead of counting markers, allows for LD.
    """
    rest = len(vectors) - 1 - len(values)
    mean = (trace - values.sum()) / max(rest, 1)
    if rest < 2 or mean < 1e-6 * values[0]:
        return np.ones(len(values))
    probes = probes - probes.mean(axis=0)
    probes, images = (each - vectors @ (vectors.T @ each) for each in (probes, images))
    spread = np.square(images - mean * probes).sum() / np.square(probes).sum() / mean
    half = (values + spread - mean) / 2
    return np.clip((half + np.sqrt(np.maximum(half**2 - values * spread, 0))) / values, 0.02, 1)
