"""Population values of LD and of genetic variance, measured on a large fresh sample of each ancestry."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from analysis.runtime.seeds import stream
from analysis.runtime.tasks import SERIAL, Tasks
from analysis.simulate.founders import Region, by_region
from analysis.simulate.haplotypes import AFRICAN_EUROPEAN, AMR, copy_founders
from analysis.simulate.settings import ANCESTRIES, GROUPS, Genome

STANDARD = ANCESTRIES.index("EUR")  # the ancestry in which heritability is set and published GWAS are run
_HAPLOTYPES = 4000


@dataclass(frozen=True)
class LargeSample:
    genome: Genome
    seed: int

    def sample(self, region: Region, ancestry: int) -> np.ndarray:
        """Return centred alleles (haplotypes x variants), scaled so that `x.T @ x` is the covariance of genotypes."""
        rng = stream(self.seed, "population", region.index, ancestry)
        source = np.full(_HAPLOTYPES, ancestry)
        if ancestry in (AMR, AFRICAN_EUROPEAN):
            source = rng.choice(len(ANCESTRIES), _HAPLOTYPES, p=self.genome.sources(GROUPS[ancestry]))
        alleles = np.unpackbits(copy_founders(region, source, rng), axis=1, count=len(region.pos)).astype(np.float32)
        return (alleles - alleles.mean(axis=0)) * np.float32(np.sqrt(2 / _HAPLOTYPES))

    def genetic_variances(
        self, regions: list[Region], effects: np.ndarray, ancestry: int, tasks: Tasks = SERIAL
    ) -> np.ndarray:
        """Return, for effects (variants x traits), a row of variances and a row of what genotyped variants capture."""
        pieces = zip(regions, by_region(regions, effects), strict=True)
        return np.sum(tasks.map(partial(self._region_variances, ancestry), pieces), axis=0)

    def _region_variances(self, ancestry: int, piece: tuple[Region, np.ndarray]) -> np.ndarray:
        region, effects = piece
        sample = self.sample(region, ancestry)
        covariance = (sample.T @ sample).astype(float)
        with_value = covariance @ effects
        seen = region.genotyped
        best = np.linalg.solve(covariance[np.ix_(seen, seen)] + 1e-5 * np.eye(seen.sum()), with_value[seen])
        return np.array([(effects * with_value).sum(axis=0), (best * with_value[seen]).sum(axis=0)])
