"""The result of a nested test."""

import math
import textwrap
from dataclasses import dataclass

import xarray as xr

from bayesel.comparison.display import WIDTH


@dataclass(frozen=True, eq=False, repr=False)
class HypothesisTest:
    """A test statistic and its p-value, which is NaN where `notes` says that its theory fails.

    Attributes
    ----------
    df
        The number of restrictions; for an F distribution, its two degrees of freedom.
    distribution
        What the p-value is read from: ``"chi2"``, ``"F"``, ``"bootstrap"``, or None if there is none.
    information
        The information or covariance behind a Wald or score statistic.
    pvalue_se, null_statistics
        The Monte Carlo error of a bootstrap p-value, and the simulated statistics behind it.
    estimate, std_error
        For a Wald test, each restricted quantity at the unrestricted maximum.
    """

    method: str
    statistic: float
    df: int | tuple[int, int]
    pvalue: float
    distribution: str | None
    notes: tuple[str, ...] = ()
    information: str | None = None
    pvalue_se: float = math.nan
    null_statistics: xr.DataArray | None = None
    estimate: xr.DataArray | None = None
    std_error: xr.DataArray | None = None

    def __repr__(self) -> str:
        noun = "covariance" if self.information == "sandwich" else "information"
        basis = f" ({self.information} {noun})" if self.information else ""
        error = "" if math.isnan(self.pvalue_se) else f" ± {self.pvalue_se:.2g}"
        verdict = f"p = {self.pvalue:.4g}{error} ({self.distribution})" if self.distribution else "no p-value"
        head = f"{self.method} test{basis}: statistic {self.statistic:.4g}, df {self.df}, {verdict}"
        return "\n".join([head, *(textwrap.fill(note, WIDTH, subsequent_indent="  ") for note in self.notes)])
