import numpy as np
import pytest
from scipy import stats

from analysis.genetics.ld.packed import pack
from analysis.methods.prscs.gig import draw_gig
from analysis.methods.prscs.sampler import Statistics, sample


@pytest.mark.parametrize("order", [0.5, 0.0, -0.5, -1.0, -1.5, 3.0])
@pytest.mark.parametrize(("rho", "chi"), [(2.0, 0.7), (1e-3, 1e-4), (300.0, 40.0), (5.0, 1e-12)])
def test_gig_draws_have_the_right_distribution(order, rho, chi):
    draws = np.empty(20_000)
    draw_gig(np.random.default_rng(1), *(np.full(len(draws), value) for value in (order, rho, chi)), draws)
    logs = np.linspace(-60, 20, 40_001)
    density = stats.geninvgauss.pdf(np.exp(logs), order, np.sqrt(rho * chi), scale=np.sqrt(chi / rho)) * np.exp(logs)
    cdf = np.cumsum(density) * (logs[1] - logs[0])
    assert stats.kstest(np.log(draws), lambda values: np.interp(values, logs, cdf)).pvalue > 1e-3


def correlated(r, size):
    return np.full((size, size), r) + (1 - r) * np.eye(size)


def run(marginals, matrices, n, seed=1, **options):
    shared = np.concatenate([np.arange(len(each)) for each in marginals])
    populations = Statistics(np.concatenate(marginals), shared, np.arange(len(n) + 1), np.array(n, float))
    ld = pack([len(each) for each in marginals], matrices)
    return sample(populations, ld, np.random.default_rng(seed), keep_draws=True, **options)


def exact_moments(marginals, matrices, n, phi):
    """For two variants: beta and sigma² are integrated out by hand, and psi (with phi, if learnt) over a grid."""
    grid = np.exp(np.linspace(-22, 12, 120))
    psi = np.stack(np.meshgrid(grid, grid), axis=-1).reshape(-1, 2)
    phis = np.exp(np.linspace(-25, 15, 100)) if phi is None else np.array([phi])
    given_phi = np.prod(psi[..., None] * np.sqrt(phis) / (psi[..., None] + phis) ** 1.5, axis=1)
    log_weight, means, variances = np.log(given_phi @ (np.sqrt(phis) / (1 + phis))), [], []
    for y, ld, people in zip(marginals, matrices, n, strict=True):
        precision = ld + np.eye(2) / psi[:, None, :]
        covariance = np.linalg.inv(precision)
        mean = covariance @ y
        unexplained = 1 - mean @ y
        log_weight -= 0.5 * np.log(np.linalg.det(precision) * psi.prod(axis=1)) + people / 2 * np.log(unexplained)
        means.append(mean)
        variances.append(np.einsum("gii->gi", covariance) * unexplained[:, None] / (people - 2))
    weight, mean = np.exp(log_weight - log_weight.max()), np.hstack(means)
    weight /= weight.sum()
    return weight @ mean, weight @ (np.hstack(variances) + mean**2) - (weight @ mean) ** 2


@pytest.mark.parametrize(("populations", "phi"), [(1, 0.3), (1, None), (2, 0.3), (3, None), (4, 0.01)])
def test_the_chain_matches_the_exact_posterior(populations, phi):
    marginals = np.array([[0.2, 0.12], [0.1, -0.05], [0.15, 0.1], [0.0, 0.1]])[:populations]
    matrices, n = [correlated(r, 2) for r in (0.7, -0.2, 0.4, 0.0)[:populations]], [200, 100, 300, 50][:populations]
    chain = run(marginals, matrices, n, phi=phi, iterations=400_000, thin=1, psi_cap=np.inf)
    mean, variance = exact_moments(marginals, matrices, n, phi)
    for estimate, terms, exact, unit in (
        (chain.mean, chain.draws, mean, np.sqrt(variance)),
        (chain.variance, (chain.draws - mean) ** 2, variance, 2 * variance),
    ):
        monte_carlo_se = terms.reshape(50, -1, len(mean)).mean(axis=1).std(axis=0) / np.sqrt(50)
        assert (np.abs(estimate - exact) < 4 * monte_carlo_se).all()
        assert (monte_carlo_se < 0.02 * unit).all()


def block_sampler(y, ld, n, phi, iterations, rng):
    """The published algorithm, written plainly: one joint draw per block, and psi capped at 1."""
    psi, sigma2, draws = np.ones(len(y)), 1.0, []
    for _ in range(iterations):
        precision = ld + np.diag(1 / psi)
        noise = np.linalg.solve(np.linalg.cholesky(precision).T, rng.standard_normal(len(y)))
        beta = np.linalg.solve(precision, y) + np.sqrt(sigma2 / n) * noise
        sigma2 = (
            n / 2 * max(1 - 2 * beta @ y + beta @ precision @ beta, beta**2 @ (1 / psi)) / rng.gamma((n + len(y)) / 2)
        )
        rho = 2 * rng.gamma(1.5, 1 / (psi + phi))
        psi = np.minimum(1 / rng.wald(np.sqrt(rho * sigma2 / (n * beta**2)), rho), 1)
        draws.append(beta)
    return np.array(draws[iterations // 2 :])


def test_single_variant_steps_agree_with_joint_draws_under_strong_ld():
    rng, ld = np.random.default_rng(2), 0.98 ** np.abs(np.subtract.outer(np.arange(40), np.arange(40)))
    y = ld[10] * 0.08 + np.linalg.cholesky(ld) @ rng.standard_normal(40) / np.sqrt(5000)
    joint = block_sampler(y, ld, 5000, 0.01, 12_000, rng)
    ours = run([y], [ld], [5000], phi=0.01, iterations=12_000, thin=1).draws
    np.testing.assert_allclose(ours.mean(axis=0) @ ld, joint.mean(axis=0) @ ld, atol=0.002)
    np.testing.assert_allclose((ours @ ld).std(axis=0), (joint @ ld).std(axis=0), rtol=0.1)

    def kept_autocorrelation(draws):
        centred = draws - draws.mean(axis=0)
        return np.sum(centred[5:] @ ld * centred[:-5]) / np.sum(centred @ ld * centred)

    assert kept_autocorrelation(ours) < kept_autocorrelation(joint) + 0.05
