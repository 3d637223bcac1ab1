"""Random arrays, made on the device: default_rng(), and NumPy's older functions over one shared generator."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from clcore.array.random.bits import Philox as _Philox
from clcore.array.random.generator import Generator as Generator
from clcore.array.random.legacy import RandomState as RandomState

# These are NumPy's own, on the host. A Generator that is given a bit generator takes its keys from it.
BitGenerator = np.random.BitGenerator
MT19937 = np.random.MT19937
PCG64 = np.random.PCG64
PCG64DXSM = np.random.PCG64DXSM
Philox = np.random.Philox
SFC64 = np.random.SFC64
SeedSequence = np.random.SeedSequence

_shared = RandomState()


def default_rng(seed: Any = None, *, device: Any = None) -> Generator:
    """A Generator from anything that SeedSequence takes, from a bit generator, or from fresh entropy.

    A Generator of clcore's is returned as it is. One of NumPy's stands for its bit generator.
    """
    return seed if isinstance(seed, Generator) else Generator(seed, device=device)


def get_bit_generator() -> _Philox | BitGenerator:
    """The bit generator behind this module's functions."""
    return _shared.bit_generator


def set_bit_generator(bitgen: _Philox | BitGenerator) -> None:
    """Have this module's functions draw from that bit generator."""
    if not isinstance(bitgen, _Philox | BitGenerator):
        raise TypeError(f"set_bit_generator() takes a bit generator; got {type(bitgen).__name__}")
    _shared.bit_generator = bitgen


beta = _shared.beta
binomial = _shared.binomial
bytes = _shared.bytes
chisquare = _shared.chisquare
choice = _shared.choice
dirichlet = _shared.dirichlet
exponential = _shared.exponential
f = _shared.f
gamma = _shared.gamma
geometric = _shared.geometric
get_state = _shared.get_state
gumbel = _shared.gumbel
hypergeometric = _shared.hypergeometric
laplace = _shared.laplace
logistic = _shared.logistic
lognormal = _shared.lognormal
logseries = _shared.logseries
multinomial = _shared.multinomial
multivariate_normal = _shared.multivariate_normal
negative_binomial = _shared.negative_binomial
noncentral_chisquare = _shared.noncentral_chisquare
noncentral_f = _shared.noncentral_f
normal = _shared.normal
pareto = _shared.pareto
permutation = _shared.permutation
poisson = _shared.poisson
power = _shared.power
rand = _shared.rand
randint = _shared.randint
randn = _shared.randn
random = _shared.random
random_integers = _shared.random_integers
random_sample = ranf = sample = _shared.random_sample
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
vonmises = _shared.vonmises
wald = _shared.wald
weibull = _shared.weibull
zipf = _shared.zipf

# A type checker cannot read a computed list. Without one, it takes the same names to be public.
if not TYPE_CHECKING:
    __all__ = sorted(name for name, value in globals().items() if callable(value) and name[0] != "_")
    __all__.remove("Any")
