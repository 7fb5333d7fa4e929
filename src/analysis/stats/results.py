"""The statistics return a number with its 95% interval, or the reason why there is none."""

from dataclasses import dataclass
from math import isnan, nan
from typing import Any, Self

from scipy.special import expit, logit, ndtr, ndtri

Z_95 = float(ndtri(0.975))


def not_estimable_note(reason: str) -> str:
    return f"not estimable: {reason}"


@dataclass(frozen=True)
class Estimate:
    """`n` counts the complete rows that were used. A ratio's `se` is that of its logarithm.

    >>> Estimate.not_estimable("there are no cases").note
    'not estimable: there are no cases'
    """

    estimate: float = nan
    ci_low: float = nan
    ci_high: float = nan
    se: float = nan
    n: int = 0
    note: str = ""

    @classmethod
    def not_estimable(cls, reason: str, n: int = 0) -> Self:
        return cls(n=n, note=not_estimable_note(reason))

    @property
    def estimable(self) -> bool:
        return not isnan(self.estimate)

    def row(self) -> dict[str, Any]:
        """Return the columns of a tidy table."""
        return {"estimate": self.estimate, "ci_low": self.ci_low, "ci_high": self.ci_high, "note": self.note}


@dataclass(frozen=True)
class Test(Estimate):
    """A test is an estimate with a two-sided test.

    >>> round(Test.wald(1.96, 1.0).p_value, 3)
    0.05
    """

    __test__ = False  # not a class of unit tests, whatever pytest makes of its name

    p_value: float = nan
    statistic: float = nan

    @classmethod
    def wald(cls, estimate: float, se: float, n: int = 0) -> Self:
        """Return the normal interval, and the test against zero."""
        estimate, se = float(estimate), float(se)
        if se == 0 and estimate != 0:
            return cls.not_estimable("the sample shows no variation to judge it by", n)
        z = estimate / se if se else 0.0
        low, high = estimate - Z_95 * se, estimate + Z_95 * se
        return cls(estimate, low, high, se, n, p_value=float(2 * ndtr(-abs(z))), statistic=z)

    def row(self) -> dict[str, Any]:
        interval = super().row()
        note = interval.pop("note")
        return interval | {"p_value": self.p_value, "note": note}


def on_logit_scale(share: float, se: float, n: int) -> Estimate:
    """Return a share between 0 and 1, with an interval that is normal on the scale of its log odds."""
    reach = Z_95 * se / (share * (1 - share))
    return Estimate(float(share), float(expit(logit(share) - reach)), float(expit(logit(share) + reach)), float(se), n)
