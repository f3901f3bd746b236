"""Which distribution do these survival times follow, and what does that predict?"""

import numpy as np
import pymc as pm

import bayesel as bs

times = np.random.default_rng(3).gamma(shape=2.0, scale=3.0, size=60)

with pm.Model() as exponential:
    mean = pm.LogNormal("mean", 2, 1)
    pm.Exponential("time", scale=mean, observed=times)

with pm.Model() as gamma:
    mean = pm.LogNormal("mean", 2, 1)
    shape = pm.LogNormal("shape", 0, 1)
    pm.Gamma("time", alpha=shape, beta=shape / mean, observed=times)

with pm.Model() as lognormal:
    mean = pm.LogNormal("mean", 2, 1)
    sigma = pm.LogNormal("sigma", 0, 0.5)
    pm.LogNormal("time", pm.math.log(mean) - sigma**2 / 2, sigma, observed=times)

result = bs.compare({"exponential": exponential, "gamma": gamma, "lognormal": lognormal}, random_seed=1)
print(result)

average = result.average()
print("\nDensity at 2, 5 and 10: ", average.pdf([2, 5, 10]).values.round(4))
print("Chance of surviving 15: ", average.sf(15).values.round(4))
print("90% predictive interval:", average.quantile([0.05, 0.95]).values.round(2))
print("Mean lifetime:          ", average.posterior("mean").mean().values.round(2))
