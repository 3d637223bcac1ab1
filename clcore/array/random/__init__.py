"""Random arrays, made on the device: default_rng(), and NumPy's older functions over one shared generator."""

from __future__ import annotations

from typing import Any

from numpy.random import SeedSequence

from clcore.array.random.generator import Generator
from clcore.array.random.legacy import RandomState

__all__ = [
    "Generator", "RandomState", "SeedSequence", "beta", "binomial", "bytes", "chisquare", "choice",
    "default_rng", "dirichlet", "exponential", "gamma", "geometric", "get_state", "gumbel", "laplace",
    "logistic", "lognormal", "multinomial", "multivariate_normal", "normal", "pareto", "permutation",
    "poisson", "rand", "randint", "randn", "random", "random_sample", "rayleigh", "seed", "set_state",
    "shuffle", "standard_cauchy", "standard_exponential", "standard_gamma", "standard_normal", "standard_t",
    "triangular", "uniform", "weibull",
]  # fmt: skip


def default_rng(seed: Any = None, *, device: Any = None) -> Generator:
    """A Generator from anything that NumPy's SeedSequence takes, or from fresh entropy."""
    return seed if isinstance(seed, Generator) else Generator(seed, device=device)


_shared = RandomState()

beta = _shared.beta
binomial = _shared.binomial
bytes = _shared.bytes
chisquare = _shared.chisquare
choice = _shared.choice
dirichlet = _shared.dirichlet
exponential = _shared.exponential
gamma = _shared.gamma
geometric = _shared.geometric
get_state = _shared.get_state
gumbel = _shared.gumbel
laplace = _shared.laplace
logistic = _shared.logistic
lognormal = _shared.lognormal
multinomial = _shared.multinomial
multivariate_normal = _shared.multivariate_normal
normal = _shared.normal
pareto = _shared.pareto
permutation = _shared.permutation
poisson = _shared.poisson
rand = _shared.rand
randint = _shared.randint
randn = _shared.randn
random = _shared.random
random_sample = _shared.random_sample
rayleigh = _shared.rayleigh
seed = _shared.seed
set_state = _shared.set_state
shuffle = _shared.shuffle
standard_cauchy = _shared.standard_cauchy
standard_exponential = _shared.standard_exponential
standard_gamma = _shared.standard_gamma
standard_normal = _shared.standard_normal
standard_t = _shared.standard_t
triangular = _shared.triangular
uniform = _shared.uniform
weibull = _shared.weibull
