"""PyMC distributions with survival functions of their own, for censored values.

PyMC takes these as one minus the CDF, which is zero beyond about 1e-16. Each has a subclass of the
random variable, so that PyMC's own are left as they are.
"""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor.random.basic import GammaRV, NegBinomialRV, PoissonRV, StudentTRV

NORMAL_NU = 1e7  # as good as infinite; with more, ν + t² would lose t


class _GammaRV(GammaRV):
    pass


class _StudentTRV(StudentTRV):
    pass


class _PoissonRV(PoissonRV):
    pass


class _NegativeBinomialRV(NegBinomialRV):
    pass


class Gamma(pm.Gamma):
    rv_op = _GammaRV()

    def logccdf(value: Any, alpha: Any, scale: Any) -> Any:
        return pt.log(pt.gammaincc(alpha, pt.maximum(value, 0) / scale))


class StudentT(pm.StudentT):
    rv_op = _StudentTRV()

    def logcdf(value: Any, nu: Any, mu: Any, sigma: Any) -> Any:
        return _log_t_tail((mu - value) / sigma, nu)

    def logccdf(value: Any, nu: Any, mu: Any, sigma: Any) -> Any:
        return _log_t_tail((value - mu) / sigma, nu)


class Poisson(pm.Poisson):
    rv_op = _PoissonRV()

    def logccdf(value: Any, mu: Any) -> Any:
        return pt.switch(value < 0, 0.0, pt.log(pt.gammainc(value + 1, mu)))


class NegativeBinomial(pm.NegativeBinomial):
    rv_op = _NegativeBinomialRV()

    def logccdf(value: Any, n: Any, p: Any) -> Any:
        return pt.switch(value < 0, 0.0, pt.log(pt.betainc(value + 1, n, 1 - p)))


def _log_t_tail(t: Any, nu: Any) -> Any:
    nu = 1 / (1 / nu + 1 / NORMAL_NU)
    beyond = pt.betainc(nu / 2, 0.5, nu / (nu + t**2)) / 2
    return pt.switch(t > 0, pt.log(beyond), pt.log1p(-beyond))
