"""Special functions agree with SciPy's, which are taken in double precision."""

import numpy as np
import pytest
from scipy import special

import clcore as cl
import clcore.array as xp
from tests.array.comparing import DEFAULT_FLOAT

EDGES = [0.0, -0.0, 0.5, 1, -1, 2, -2, -3, np.inf, -np.inf, np.nan]
UNARY = [
    *(
        "erf",
        "erfc",
        "erfcx",
        "erfinv",
        "erfcinv",
        "ndtr",
        "ndtri",
        "log_ndtr",
        "gamma",
        "gammaln",
        "gammasgn",
    ),
    *("digamma", "expit", "logit", "log_expit", "softplus", "exprel", "entr"),
]
BINARY = ["xlogy", "xlog1py", "rel_entr", "kl_div"]
# These have zeros, or cancel, where the error is small beside 1 rather than beside the value.
ABSOLUTE = {"digamma", "gammaln", "kl_div"}


def digamma(x):
    """SciPy's loses digits just above a negative pole, so those arguments are first stepped up."""
    steps = np.where((x < 0) & (x > -40) & (x != np.rint(x)), np.ceil(-x), 0)
    return special.digamma(np.where(steps, x + steps, x)) - sum(
        np.where(k < steps, 1 / (x + k), 0) for k in range(40)
    )


def reference(name):
    return digamma if name == "digamma" else getattr(special, name)


def samples(dtype):
    """Tiny, huge, near 1 and 2, and across the ranges where methods change."""
    info = np.finfo(dtype)
    small = np.geomspace(float(info.tiny) * 1e3, 1, 150)
    near = np.geomspace(float(info.eps), 0.5, 40)
    spread = np.random.default_rng(0).uniform(-1, 1, 500) * np.repeat([1, 1, 3, 10, 30], 100)
    return np.concatenate(
        [EDGES, small, -small, 1 / np.sqrt(small), 1 - near, near - 1, 2 - near, spread]
    ).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("names", [UNARY, BINARY], ids=["unary", "binary"])
def test_values_across_the_range(names, dtype):
    hosts = [samples(dtype)]
    if names is BINARY:
        hosts = [
            each.ravel() for each in np.meshgrid(*[np.concatenate([hosts[0][:11], hosts[0][-500::10]])] * 2)
        ]
    arrays = [xp.asarray(host) for host in hosts]
    results = [getattr(xp.special, name)(*arrays) for name in names]
    xp.evaluate(*results)
    info, wide = np.finfo(dtype), [host.astype("float64") for host in hosts]
    for name, result in zip(names, results, strict=True):
        with np.errstate(all="ignore"):
            expected, found = reference(name)(*wide).astype(dtype), xp.to_numpy(result)
        assert found.dtype == dtype
        # Rounding x / sqrt(2) or x * x, here or in SciPy, moves the normal tail by x ** 2 epsilons.
        slack = 1 + np.minimum(np.nan_to_num(abs(wide[0])), 40) ** 2 / 16 * (
            name in ("ndtr", "log_ndtr", "erfc", "erfcx")
        )
        floor = 32 * info.eps if name in ABSOLUTE else 32 * info.tiny
        is_close = np.isclose(found, expected, rtol=32 * float(info.eps) * slack, atol=floor, equal_nan=True)
        assert is_close.all(), (
            name,
            [host[~is_close] for host in hosts],
            found[~is_close],
            expected[~is_close],
        )


def test_functions_fuse():
    host = np.linspace(0.1, 0.9, 50, dtype="float32")
    x, before = xp.asarray(host), cl.stats().launches
    found = xp.to_numpy(xp.special.xlogy(2, xp.special.expit(x * 3)) + xp.special.erf(x))
    assert cl.stats().launches == before + 1
    assert found.dtype == "float32"
    np.testing.assert_allclose(
        found, special.xlogy(2, special.expit(host * 3)) + special.erf(host), atol=1e-6
    )


def test_dtypes_and_operands():
    half = xp.special.erf(xp.asarray(np.float16([0.5, 2])))
    np.testing.assert_array_equal(xp.to_numpy(half), special.erf([0.5, 2]).astype("float16"), strict=True)
    assert xp.special.gammaln(xp.arange(3)).dtype == xp.special.ndtr(0.5).dtype == DEFAULT_FLOAT
    assert xp.special.xlogy(xp.ones((3, 1), dtype="float32"), [1.0, 2.0]).shape == (3, 2)
    z = np.complex64([0, 1 + 2j])  # Only SciPy, on the host, takes these.
    np.testing.assert_array_equal(xp.to_numpy(xp.special.erf(xp.asarray(z))), special.erf(z), strict=True)
    with (
        xp.forbid_host_copies(),
        pytest.raises(TypeError, match=r"erf\(\) takes real numbers; got complex64"),
    ):
        xp.special.erf(xp.asarray(z))
    with pytest.raises(TypeError, match="takes 2 arguments; got 1"):
        xp.special.xlogy(half)


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])
def test_normalisers_do_not_overflow(name):
    host = (np.random.default_rng(0).standard_normal((5, 40)) + np.c_[[1e3, -1e3, 0, 0, 0]]).astype("float32")
    host[2, 3], host[3] = -np.inf, -np.inf
    for axis in (1, None):
        with np.errstate(all="ignore"):
            expected = getattr(special, name)(host, axis=axis)
        found = xp.to_numpy(getattr(xp.special, name)(xp.asarray(host), axis=axis))
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-7, strict=True)


def test_logsumexp_with_weights_and_of_nothing():
    a, b = np.array([[1, 2, np.inf], [3, 1, 2]]), np.array([[1.0, -2, 0], [1, 2, 3]])
    options = {"axis": 1, "keepdims": True, "return_sign": True}
    found = xp.special.logsumexp(xp.asarray(a), b=xp.asarray(b), **options)
    np.testing.assert_allclose(
        [xp.to_numpy(x) for x in found], special.logsumexp(a, b=b, **options), rtol=1e-14
    )
    assert float(xp.special.logsumexp(xp.zeros(0))) == -np.inf
