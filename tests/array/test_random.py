"""The generator gives Philox's published bits, the same values everywhere, and the right distributions."""

import collections
import copy
import hashlib
import inspect
import pickle

import numpy as np
import pytest
from scipy import stats

import clcore as cl
import clcore.array as xp
from clcore import ir
from clcore.schedule.math.sampling import philox
from tests.array.comparing import DEFAULT_FLOAT, needs_float64
from tests.codegen.running import checked

# Counter, key and result: the rows for philox4x32 with 10 rounds in Random123's tests/kat_vectors.
KNOWN_ANSWERS = [
    ([0, 0, 0, 0], [0, 0], [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]
COUNT = 50_000
# Seeds are fixed, so a test that passes once always does; a wrong distribution gives far less than this.
SIGNIFICANCE = 1e-4


def plain_philox(position, key):
    a, b, c, d, low, high = position % 2**32, position >> 32, 0, 0, key % 2**32, key >> 32
    for _ in range(10):
        (p1, p0), (q1, q0) = divmod(a * 0xD2511F53, 2**32), divmod(c * 0xCD9E8D57, 2**32)
        a, b, c, d = q1 ^ b ^ low, q0, p1 ^ d ^ high, p0
        low, high = (low + 0x9E3779B9) % 2**32, (high + 0xBB67AE85) % 2**32
    return a + (b << 32), c + (d << 32)


def at(position, key):
    rng = xp.random.default_rng()
    rng.bit_generator.state = {**rng.bit_generator.state, "key": key, "position": position}
    return rng


def test_the_published_vectors(queue):
    build = ir.Builder("known")
    given, found, row = build.buffer("given", "uint32"), build.buffer("found", "uint32"), build.global_id(0)
    words = [given[row * 6 + column] for column in range(6)]
    found.store(row * 4, ir.vectorize(*philox(words[:4], words[4:])))
    inputs = np.array([counter + key for counter, key, _ in KNOWN_ANSWERS], "uint32").ravel()
    _, results = checked(queue, build.finish(), 3, 1, inputs, np.zeros(12, "uint32"))
    assert results.reshape(3, 4).tolist() == [answer for _, _, answer in KNOWN_ANSWERS]
    assert at(0, 0).bytes(7) == np.array(KNOWN_ANSWERS[0][2], "<u4").tobytes()[:7]


@needs_float64
def test_values_follow_from_the_bits_across_a_carry_in_the_counter():
    start, key, span = 2**32 - 20, 0x0123456789ABCDEF, 3 * 2**62 + 1
    blocks = [plain_philox(start + step, key) for step in range(40)]
    first, second = np.array(blocks, "uint64").T
    np.testing.assert_array_equal(xp.to_numpy(at(start, key).random(40)), (first >> 11) * 2.0**-53)
    np.testing.assert_array_equal(
        xp.to_numpy(at(start, key).random(40, "float32")), (first % 2**32 >> 8) * 2.0**-24
    )
    found = xp.to_numpy(at(start, key).integers(span, size=40, dtype="uint64"))
    assert found.tolist() == [((high << 64) + low) * span >> 128 for high, low in blocks]
    normal = np.sqrt(-2 * np.log(first * 2.0**-64)) * np.sin(np.pi * (second * 2.0**-64 - 0.5))
    np.testing.assert_allclose(xp.to_numpy(at(start, key).standard_normal(40)), normal, rtol=0, atol=4e-15)


@needs_float64
def test_a_seed_gives_these_values_on_every_device():
    """Recorded once. A change here breaks users' results, and needs a new version of the state."""
    rng = xp.random.default_rng(2024)
    draws = [
        rng.standard_normal(COUNT),
        rng.standard_normal(COUNT, "float32"),
        rng.standard_exponential(COUNT, "float32"),
        rng.standard_gamma(2.5, COUNT),
        rng.poisson(30, COUNT),
        rng.binomial(20, 0.3, COUNT),
    ]
    digests = [hashlib.sha256(xp.to_numpy(x).tobytes()).hexdigest()[:12] for x in draws]
    assert digests == [
        "8916263ee130",
        "97509b7251dc",
        "46635d005540",
        "3102a738fbcf",
        "a1f50e091650",
        "75e326a6135d",
    ]


def test_a_scalar_shape_beside_an_array_keeps_the_stream():
    """A scalar shape of at least 1 takes one position for each value, and any other shape takes two."""
    for a in ([0.5, 3, 7], xp.asarray([0.5, 3, 7])):
        rng = xp.random.default_rng(0)
        rng.beta(a, 2.3)
        assert rng.bit_generator.state["position"] == 9


def test_values_do_not_depend_on_how_they_are_asked_for():
    whole, rng = xp.to_numpy(xp.random.default_rng(1).standard_gamma(1, COUNT)), xp.random.default_rng(1)
    pieces = [rng.standard_gamma(1, size) for size in (None, (3, 5), 0, COUNT - 16)]
    np.testing.assert_array_equal(np.concatenate([xp.to_numpy(x).ravel() for x in pieces[::-1]][::-1]), whole)


@pytest.mark.device_only
def test_draws_fuse_and_a_new_seed_or_position_builds_nothing():
    def estimate(rng):
        x, y = rng.random(COUNT, "float32"), rng.random(COUNT, "float32")
        return 4 * xp.mean(x * x + y * y < 1)

    float(estimate(xp.random.default_rng(0)))
    before, found = cl.stats().builds, set()
    for rng in (xp.random.default_rng(1), at(12345, 7), at(2**61 + 1, 2**64 - 1)):
        found |= {float(estimate(rng)), float(estimate(rng))}
    assert cl.stats().builds == before
    assert len(found) == 6
    assert max(abs(x - np.pi) for x in found) < 0.04
    assert xp.explain(xp.sqrt(rng.random(100) + rng.normal(size=100) ** 2)).startswith("1 launch\n")


CONTINUOUS = [
    ("random", {"dtype": "float32"}, stats.uniform()),
    ("uniform", {"low": -2, "high": 5}, stats.uniform(-2, 7)),
    ("standard_normal", {"dtype": "float32"}, stats.norm()),
    ("normal", {"loc": 3, "scale": 2}, stats.norm(3, 2)),
    ("lognormal", {"sigma": 0.5}, stats.lognorm(0.5)),
    ("standard_exponential", {"dtype": "float32"}, stats.expon()),
    ("exponential", {"scale": 3}, stats.expon(0, 3)),
    ("rayleigh", {"scale": 2}, stats.rayleigh(0, 2)),
    ("laplace", {"loc": 1, "scale": 2}, stats.laplace(1, 2)),
    ("logistic", {}, stats.logistic()),
    ("gumbel", {}, stats.gumbel_r()),
    ("standard_cauchy", {}, stats.cauchy()),
    ("triangular", {"left": 1, "mode": 2, "right": 5}, stats.triang(0.25, 1, 4)),
    ("weibull", {"a": 1.5}, stats.weibull_min(1.5)),
    ("pareto", {"a": 3}, stats.lomax(3)),
    ("standard_gamma", {"shape": 1}, stats.gamma(1)),
    ("standard_gamma", {"shape": 1e6, "dtype": "float32"}, stats.gamma(1e6)),
    ("gamma", {"shape": 0.2, "scale": 2}, stats.gamma(0.2, 0, 2)),
    ("beta", {"a": 0.5, "b": 3}, stats.beta(0.5, 3)),
    ("chisquare", {"df": 5}, stats.chi2(5)),
    ("standard_t", {"df": 4}, stats.t(4)),
]
DISCRETE = [
    ("integers", {"low": -3, "high": 8}, stats.randint(-3, 8)),
    ("integers", {"low": 5, "endpoint": True}, stats.randint(0, 6)),
    ("geometric", {"p": 0.2}, stats.geom(0.2)),
    *[("poisson", {"lam": lam}, stats.poisson(lam)) for lam in (0.3, 9.9, 10, 140.5, 1e9)],
    *[
        ("binomial", {"n": n, "p": p}, stats.binom(n, p))
        for n, p in ((1, 0.3), (10, 0.8), (19, 0.5), (20, 0.5), (99, 0.7), (10**7, 1e-3))
    ],
]


def assert_frequencies(counts, probabilities):
    assert stats.chisquare(counts, np.asarray(probabilities) * np.sum(counts)).pvalue > SIGNIFICANCE


@pytest.mark.parametrize(("name", "options", "law"), CONTINUOUS, ids=[row[0] for row in CONTINUOUS])
def test_continuous_distributions(name, options, law):
    found = xp.to_numpy(getattr(xp.random.default_rng(3), name)(size=COUNT, **options))
    assert found.dtype == options.get("dtype", DEFAULT_FLOAT)
    assert stats.kstest(found, law.cdf).pvalue > SIGNIFICANCE
    assert stats.spearmanr(found[1:], found[:-1]).pvalue > SIGNIFICANCE
    tails = law.ppf([1e-3, 1 - 1e-3])
    assert_frequencies(np.bincount(np.searchsorted(tails, found), minlength=3), [1e-3, 0.998, 1e-3])


@pytest.mark.parametrize(("name", "options", "law"), DISCRETE, ids=[row[0] for row in DISCRETE])
def test_discrete_distributions(name, options, law):
    found = xp.to_numpy(getattr(xp.random.default_rng(4), name)(size=COUNT, **options))
    assert found.dtype == "int64"
    assert law.support()[0] <= found.min() <= found.max() <= law.support()[1]
    edges = np.unique(law.ppf(np.linspace(0.002, 0.998, 40)))
    edges = edges[edges < law.support()[1]]
    assert_frequencies(
        np.bincount(np.searchsorted(edges, found)), np.diff(law.cdf(edges), prepend=0, append=1)
    )


def test_parameters_at_their_limits_and_as_arrays():
    rng = xp.random.default_rng(5)
    for found, expected in (
        (rng.binomial(9, 0, COUNT), 0),
        (rng.binomial(9, 1, COUNT), 9),
        (rng.poisson(0, COUNT), 0),
        (rng.gamma(0, 1, COUNT), 0),
        (rng.standard_gamma(np.inf, COUNT), np.inf),
        (rng.geometric(1, COUNT), 1),
    ):
        assert np.all(xp.to_numpy(found) == expected)
    wide = xp.to_numpy(rng.integers(-(2**63), 2**63, COUNT))
    assert_frequencies(np.bincount((wide >> 61) + 4), [1 / 8] * 8)
    rows = xp.to_numpy(rng.integers([[-128], [126]], 127, (2, 5000), "int8", endpoint=True))
    assert (rows.min(axis=1).tolist(), rows.max(axis=1).tolist()) == ([-128, 126], [127, 127])
    columns = xp.to_numpy(rng.normal(xp.asarray([0.0, 100.0]), [1, 0.01], (5000, 2)))
    np.testing.assert_allclose(
        [columns.mean(axis=0) + 1, columns.std(axis=0)], [[1, 101], [1, 0.01]], rtol=0.06
    )


def test_vector_distributions():
    rng, cov = xp.random.default_rng(6), [[4, 1, 0], [1, 1, 0], [0, 0, 0]]
    points = xp.to_numpy(rng.multivariate_normal([1, 2, 3], cov, COUNT))
    np.testing.assert_allclose([points.mean(axis=0), *np.cov(points.T)], [[1, 2, 3], *cov], atol=0.08)
    shares = xp.to_numpy(rng.dirichlet([0.5, 2, 3], 5000))
    np.testing.assert_allclose(shares.sum(axis=1), 1, rtol=4 * np.finfo(DEFAULT_FLOAT).eps)
    assert stats.kstest(shares[:, 0], stats.beta(0.5, 5).cdf).pvalue > SIGNIFICANCE


def test_permutations():
    rng, host = xp.random.default_rng(7), np.arange(600).reshape(200, 3)
    order = xp.to_numpy(rng.permutation(200))
    assert sorted(order) == list(range(200)) != order.tolist()
    x = xp.asarray(host)
    xp.random.default_rng(7).shuffle(x)
    np.testing.assert_array_equal(xp.to_numpy(x), host[order])
    rows = xp.to_numpy(rng.permuted(np.tile(np.arange(3), (3000, 1)), axis=1))
    assert_frequencies(np.unique(rows, axis=0, return_counts=True)[1], [1 / 6] * 6)


def test_choice():
    rng, p = xp.random.default_rng(8), [0, 0.5, 0, 0.2, 0.3, 0]
    counts = np.bincount(xp.to_numpy(rng.choice(6, 5000, p=p)), minlength=6)
    assert not counts[[0, 2, 5]].any()
    assert_frequencies(counts[[1, 3, 4]], [0.5, 0.2, 0.3])
    assert set(xp.to_numpy(rng.choice([10, 20], (4, 10))).ravel()) == {10, 20}
    assert len(set(xp.to_numpy(rng.choice(xp.asarray(200), 150, replace=False)))) == 150
    draws = np.array([xp.to_numpy(rng.choice(6, 3, replace=False, p=p)) for _ in range(300)])
    assert np.all(np.sort(draws) == [1, 3, 4])
    assert_frequencies(np.bincount(draws[:, 0])[[1, 3, 4]], [0.5, 0.2, 0.3])


def test_state_survives_pickling_and_has_a_version():
    rng = xp.random.default_rng([1, 2])
    rng.random(5)
    twins = [pickle.loads(pickle.dumps(rng)), copy.deepcopy(rng)]
    assert {each.bytes(16) for each in twins} == {rng.bytes(16)}
    assert len({each.bytes(16) for each in (rng, *rng.spawn(2), xp.random.default_rng())}) == 4
    assert rng.bit_generator.__getstate__()["version"] == 1
    with pytest.raises(ValueError, match="reads version 1"):
        rng.bit_generator.state = {**rng.bit_generator.state, "version": 2}


# Written by clcore 0.1 from default_rng(7), after 5 draws and one spawn. Never write it again.
FORMAT_1 = (
    b"\x80\x04\x95\xf8\x00\x00\x00\x00\x00\x00\x00\x8c\x1dclcore.array.random.generator\x94\x8c\tGenerator"
    b"\x94\x93\x94\x8c\x18clcore.array.random.bits\x94\x8c\x06Philox\x94\x93\x94)\x81\x94}\x94(\x8c\r"
    b"bit_generator\x94\x8c\rPhilox4x32-10\x94\x8c\x07version\x94K\x01\x8c\x03key\x94\x8a\tXn2|\x01\xf7\xd0"
    b"\xea\x00\x8c\x08position\x94K\x05\x8c\x08seed_seq\x94}\x94(\x8c\x07entropy\x94K\x07\x8c\tspawn_key\x94)"
    b"\x8c\tpool_size\x94K\x04\x8c\x12n_children_spawned\x94K\x01uub\x85\x94R\x94."
)


def test_a_stored_generator_goes_on_where_it_was():
    rng, seed = pickle.loads(FORMAT_1), np.random.SeedSequence(7)
    for found, position, source in ((rng, 5, seed), (rng.spawn(1)[0], 0, seed.spawn(2)[1])):
        key = int(source.generate_state(1, np.uint64)[0])
        assert found.bytes(8) == plain_philox(position, key)[0].to_bytes(8, "little")


def test_a_random_state_restarts_and_shuffles_lists():
    old, new = xp.random.RandomState(xp.asarray(4)), xp.random.default_rng(4)
    start, names = old.get_state(), list("abcdefgh")
    old.shuffle(names)
    assert names == ["abcdefgh"[place] for place in new.permutation(8).tolist()] != sorted(names)
    old.set_state(start)
    assert pickle.loads(pickle.dumps(old)).rand(3).tolist() == xp.random.default_rng(4).random(3).tolist()


def test_strings_and_host_arrays_are_drawn_from_on_the_host():
    words, order = np.array(list("abcdefgh")), xp.random.default_rng(4).permutation(8).tolist()
    assert (xp.random.default_rng(4).permutation(words.tolist()) == words[order]).all()
    assert xp.random.default_rng(4).choice(words.tolist(), replace=False) == words[order[0]]
    assert {xp.random.default_rng(4).choice(8, replace=False)} == {order[0]}
    xp.random.default_rng(4).shuffle(numbers := np.arange(8))
    assert numbers.tolist() == order


def test_bounds_that_are_arrays_stay_on_the_device():
    rng, high, before = xp.random.default_rng(0), xp.asarray([-2, 0, 3]), xp.asarray([-3, 0, 1])
    draws = xp.to_numpy(rng.integers(before, high, (200, 3), endpoint=True))
    assert [np.unique(column).tolist() for column in draws.T] == [[-3, -2], [0], [1, 2, 3]]
    with pytest.raises(ValueError, match="low >= high"):
        rng.integers(before, high)
    with xp.forbid_host_copies(), pytest.raises(RuntimeError, match="multivariate_normal"):
        rng.multivariate_normal([0, 0], xp.eye(2))


@pytest.mark.thorough
def test_multinomial_counts_have_their_means_and_covariances():
    p, trials, draws = np.array([0.5, 0, 0.3, 0.2]), 20, 20_000
    counts = xp.to_numpy(xp.random.default_rng(0).multinomial(trials, [*p[:-1], 0], draws))
    assert (counts.sum(1) == trials).all()
    np.testing.assert_allclose(counts.mean(0), trials * p, rtol=0.02)
    np.testing.assert_allclose(np.cov(counts.T), trials * (np.diag(p) - np.outer(p, p)), rtol=0.1)


def test_the_older_functions_share_a_generator():
    xp.random.seed(9)
    rng, out = xp.random.default_rng(9), xp.empty((2, 3))
    assert rng.random(out=out) is out
    for found, expected in (
        (xp.random.rand(2, 3), out),
        (xp.random.randn(40), rng.standard_normal(40)),
        (xp.random.randint(3, 9, 40), rng.integers(3, 9, 40)),
        (xp.random.random(), rng.random()),
    ):
        np.testing.assert_array_equal(xp.to_numpy(found), xp.to_numpy(expected), strict=True)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda rng: rng.random(-1), ValueError, "negative dimensions"),
        (lambda rng: rng.random(2, "int32"), TypeError, "float32 or float64"),
        (lambda rng: rng.normal(0, -1), ValueError, "scale must be at least 0"),
        (lambda rng: rng.normal([0, 1], 1, 1), ValueError, "do not broadcast"),
        (lambda rng: rng.normal(1j), TypeError, "loc must be real"),
        (lambda rng: rng.uniform(0, np.inf), OverflowError, "finite"),
        (lambda rng: rng.integers(3, 3), ValueError, "low >= high"),
        (lambda rng: rng.integers(257, dtype="uint8"), ValueError, "high is out of bounds for uint8"),
        (lambda rng: rng.poisson(np.nan), ValueError, "lam must be"),
        (lambda rng: rng.binomial(3, 1.5), ValueError, "p must be from 0 to 1"),
        (lambda rng: rng.choice(3, 4, replace=False), ValueError, "larger sample"),
        (lambda rng: rng.choice(2, p=[0.5, 0.6]), ValueError, "sum to 1"),
        (lambda rng: rng.multivariate_normal([0, 0], [[1, 2], [2, 1]], 1, "raise"), ValueError, "semidef"),
        (lambda rng: rng.shuffle((1, 2)), TypeError, "got tuple"),
        (lambda rng: rng.triangular(0, 2, 1), ValueError, "must rise"),
        (lambda rng: rng.multinomial(3, [0.7, 0.7, 0]), ValueError, "at most 1"),
        (lambda rng: xp.random.default_rng(-1), ValueError, "non-negative"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(xp.random.default_rng(0))


REFUSED = """
    vonmises(0,-1) wald(0,1) wald(1,0) zipf(1) zipf(nan) f(0,1) f(1,0) power(0) logseries(1) logseries(nan)
    negative_binomial(0,.5) negative_binomial(nan,.5) negative_binomial(1,0) negative_binomial(1e18,1e-3)
    noncentral_chisquare(0,1) noncentral_chisquare(1,-1) noncentral_f(1,1,-1) hypergeometric(-1,2,1)
    hypergeometric(2,2,5) hypergeometric(10**9,1,1) hypergeometric(nan,1,1) binomial(nan,.5) weibull(-1)
    multivariate_hypergeometric([1,2],4) multivariate_hypergeometric([1.5,2],1) wald([1,2],1,3)
    multivariate_hypergeometric([1,2],1.0) multivariate_hypergeometric([[1]],1) uniform([0],[inf])
    uniform(1,0) multivariate_hypergeometric([10**9],1) multivariate_hypergeometric([1],1,method="x")
    choice({1,2}) multivariate_normal([0],[[1]],check_valid="x")
    multivariate_normal([0],[[0]],method="cholesky") permuted([1],out=[1]) permuted([1],out=ones(2))
    permuted([.5],out=ones(1,int)) shuffle([[1]],1) standard_gamma([1,2],out=ones(3))
"""


@pytest.mark.parametrize("call", REFUSED.split())
def test_what_numpy_refuses_is_refused_with_its_type_of_error(call):
    names = {"nan": np.nan, "inf": np.inf, "ones": np.ones}
    with pytest.raises((ValueError, TypeError, OverflowError, NotImplementedError)) as expected:
        eval(f"rng.{call}", {"rng": np.random.default_rng(0), **names})
    names["ones"] = lambda size, dtype=DEFAULT_FLOAT: np.ones(size, dtype)
    with pytest.raises(expected.type):
        eval(f"rng.{call}", {"rng": xp.random.default_rng(0), **names})


def test_every_name_and_parameter_of_numpy_is_there():
    assert set(xp.random.__all__) == {*np.random.__all__, "get_bit_generator", "set_bit_generator"}
    for ours, theirs in (
        (xp.random.default_rng(0), np.random.default_rng(0)),
        (xp.random.RandomState(0), np.random.RandomState(0)),
    ):
        for name in (name for name in dir(theirs) if name[0] != "_" and name != "bit_generator"):
            assert getattr(ours, name).__doc__, name
            if name not in ("rand", "randn"):
                found, expected = (
                    list(inspect.signature(getattr(x, name)).parameters) for x in (ours, theirs)
                )
                assert found[: len(expected)] == expected, name


# A method's rows are drawn in one call, with arrays as parameters, so that they share a kernel.
FAMILIES = {
    "power": (stats.powerlaw, [(0.3,), (5,)]),
    "vonmises": (
        lambda mu, kappa: stats.vonmises(kappa),
        [(0, kappa) for kappa in (1e-9, 0.5, 4, 1e4, 1e20)],
    ),
    "wald": (lambda mean, scale: stats.invgauss(mean / scale, 0, scale), [(1, 1), (3, 200), (1e6, 1e-3)]),
    "f": (stats.f, [(1, 1), (5, 20), (0.5, 300)]),
    "noncentral_chisquare": (stats.ncx2, [(0.5, 2), (3, 1e-9), (4, 500)]),
    "noncentral_f": (stats.ncf, [(0.7, 5, 1), (6, 30, 40)]),
    "logseries": (stats.logser, [(0.1,), (0.7,), (0.99,)]),
    "zipf": (stats.zipf, [(2.2,), (3,), (6,)]),
    "negative_binomial": (stats.nbinom, [(1, 0.5), (0.3, 0.01), (500, 0.9), (1e10, 1 - 1e-9)]),
    "hypergeometric": (
        lambda good, bad, taken: stats.hypergeom(good + bad, good, taken),
        [(1, 1, 1), (1, 50, 3), (7, 4, 9), (4, 7, 9), (30, 9, 5), (500, 700, 400), (9 * 10**8, 10**8, 100)],
    ),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_families_of_distributions(name):
    family, rows = FAMILIES[name]
    columns = [np.array(column)[:, None] for column in zip(*rows, strict=True)]
    draws = xp.to_numpy(getattr(xp.random.default_rng(11), name)(*columns, (len(rows), COUNT)))
    for found, row in zip(draws, rows, strict=True):
        law = family(*row)
        if hasattr(law.dist, "pmf"):
            assert found.dtype == "int64"
            assert law.support()[0] <= found.min() <= found.max() <= law.support()[1]
            edges = np.unique(np.quantile(found, np.linspace(0.002, 0.998, 30), method="lower"))
            edges = edges[edges < law.support()[1]]
            expected = np.diff(law.cdf(edges), prepend=0, append=1)
            assert_frequencies(np.bincount(np.searchsorted(edges, found), minlength=len(expected)), expected)
        else:
            assert found.dtype == DEFAULT_FLOAT
            assert stats.kstest(found.astype(float), law.cdf).pvalue > SIGNIFICANCE, row


def test_extreme_parameters_end_and_give_their_limits():
    rng, nan, inf, huge = xp.random.default_rng(12), np.nan, np.inf, float(np.finfo(DEFAULT_FLOAT).max)

    def rows(name, *columns):
        columns = [np.array(column)[:, None] for column in columns]
        return xp.to_numpy(getattr(rng, name)(*columns, (len(columns[0]), COUNT)))

    flat, turned, *sharp, unknown = rows("vonmises", [2, 9, 1, 1, 0], [0, 2, huge, inf, nan])
    assert stats.kstest(flat, stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > SIGNIFICANCE
    assert abs(turned).max() <= np.pi
    assert stats.circmean(turned) == pytest.approx(9 - 2 * np.pi, abs=0.02)
    assert (np.array(sharp) == 1).all()
    assert np.isnan(unknown).all()

    slow, *steep = rows("zipf", [1 + 1e-15, 2000, inf])
    assert slow.min() >= 1
    assert np.mean(slow < 2**32) == pytest.approx((np.log(2**32) + 0.577) / (np.log(2**63) + 0.577), abs=0.01)
    assert (np.array(steep) == 1).all()

    most = 10**9 - 1
    *fixed, wide = rows(
        "hypergeometric", [0, 5, 5, 5, 0, 1, most], [0, 0, 3, 3, 4, most, most], [0, 2, 8, 0, 3, 1, most]
    )
    assert [np.unique(row).tolist() for row in fixed] == [[0], [2], [5], [0], [0], [0]]
    assert stats.kstest(wide, stats.norm(most / 2, np.sqrt(most / 8)).cdf).pvalue > SIGNIFICANCE

    central, far, endless, unknown = rows("noncentral_chisquare", [3, 0.5, 1, 1], [0, 1e30, inf, nan])
    assert stats.kstest(central, stats.chi2(3).cdf).pvalue > SIGNIFICANCE
    np.testing.assert_allclose(far, 1e30, rtol=1e-6)
    assert (endless == inf).all()
    assert np.isnan(unknown).all()

    none, near_one = rows("logseries", [0, 1 - 1e-15])
    assert (none == 1).all()
    assert np.mean(near_one == 1) == pytest.approx(1 / np.log(1e15), abs=0.004)
    assert not rows("negative_binomial", [3, 1e30], [1, 1]).any()
    assert not np.isnan(rows("f", [1e-3, 1e30], [1e-3, 1e30])).any()
    assert rows("beta", [1e-320], [3e-320]).mean() == pytest.approx(0.25, abs=0.01)
    assert (xp.to_numpy(rng.weibull(0, COUNT)) == 0).all()
    assert (xp.to_numpy(rng.geometric(1e-30, COUNT)) == 2**63 - 1).all()


def test_multivariate_hypergeometric_has_its_joint_distribution():
    rng, colors = xp.random.default_rng(13), [3, 5, 2]
    found = xp.to_numpy(rng.multivariate_hypergeometric(colors, 4, 5000))
    outcomes, counts = np.unique(found, axis=0, return_counts=True)
    assert_frequencies(counts, stats.multivariate_hypergeom(colors, 4).pmf(outcomes))
    assert rng.multivariate_hypergeometric([], 0, 2).shape == (2, 0)


def test_multivariate_normal_takes_numpys_options():
    rng, cov, bad = xp.random.default_rng(6), [[4, 1, 0], [1, 1, 0], [0, 0, 2]], np.diag([1, 1, -1e-3])
    points = xp.to_numpy(rng.multivariate_normal([1, 2, 3], cov, COUNT, method="cholesky"))
    np.testing.assert_allclose(np.cov(points.T), cov, atol=0.08)
    with pytest.warns(RuntimeWarning, match="positive-semidefinite"):
        rng.multivariate_normal([0, 0, 0], bad)
    assert rng.multivariate_normal([0, 0, 0], bad, check_valid="raise", tol=0.01).shape == (3,)


@pytest.mark.parametrize("kind", ["PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"])
def test_numpys_bit_generators_hold_the_state(kind):
    source = getattr(xp.random, kind)(1)
    rng, start = xp.random.Generator(source), source.state
    first, second = rng.bytes(16), xp.random.default_rng(np.random.Generator(source)).bytes(16)
    assert rng.bit_generator is source
    assert first == xp.random.default_rng(getattr(np.random, kind)(1)).bytes(16) != second
    source.state = start
    assert [rng.bytes(16), pickle.loads(pickle.dumps(rng)).bytes(16)] == [first, second]
    assert len({first, second, *(child.bytes(16) for child in rng.spawn(2))}) == 4


def test_a_bit_generator_can_be_advanced_jumped_and_shared():
    whole, source = xp.random.default_rng(1).bytes(32), xp.random.default_rng(1).bit_generator
    assert len({xp.random.Generator(source.jumped(jumps)).bytes(16) for jumps in (0, 1, 2)}) == 3
    before = xp.random.get_bit_generator()
    xp.random.set_bit_generator(source.advance(2))
    assert xp.random.bytes(16) == whole[16:]
    xp.random.set_bit_generator(before)


def test_the_older_interface_has_its_own_bounds():
    old = xp.random.RandomState(3)
    with pytest.warns(DeprecationWarning, match="randint"):
        assert set(old.random_integers(3, size=40).tolist()) == {1, 2, 3}
    assert (
        stats.kstest(xp.to_numpy(old.uniform(5, -2, COUNT)), stats.uniform(-2, 7).cdf).pvalue > SIGNIFICANCE
    )
    assert 2**62 < max(old.tomaxint(40).tolist()) < 2**63


@pytest.mark.parametrize("module", [np, xp])
def test_out_is_filled(module):
    for name, arguments in (("standard_gamma", [1]), ("standard_exponential", [None, None, "inv"])):
        out, draw = module.zeros(COUNT, "float32"), getattr(xp.random.default_rng(1), name)
        assert draw(*arguments, out=out) is out
        assert stats.kstest(out.tolist(), stats.expon.cdf).pvalue > SIGNIFICANCE
    x, order = module.arange(8), xp.random.default_rng(4).permutation(8).tolist()
    assert xp.random.default_rng(4).permuted(x, out=x) is x
    assert x.tolist() == order


def test_containers_on_the_host_are_reordered_in_place():
    order, words = xp.random.default_rng(4).permutation(8).tolist(), np.array(list("abcdefgh"))
    for x in (
        collections.deque(range(8)),
        bytearray(range(8)),
        np.ma.masked_equal(range(8), 3),
        words.copy(),
    ):
        before = list(x)
        xp.random.default_rng(4).shuffle(x)
        assert list(map(str, x)) == [str(before[place]) for place in order]
    assert xp.random.default_rng(4).permuted(words, axis=0).tolist() == words[order].tolist()


def test_pandas_objects_are_drawn_from_by_position():
    pd = pytest.importorskip("pandas")
    order = xp.random.default_rng(4).permutation(8).tolist()
    for values in (list("abcdefgh"), list(range(8)), pd.date_range("2020-01-01", periods=8)):
        series = pd.Series(values, index=range(8, 0, -1))
        expected = series.to_numpy()[order].tolist()
        assert xp.random.default_rng(4).permutation(series).tolist() == expected
        assert xp.random.default_rng(4).choice(series, 8, replace=False).tolist() == expected
        xp.random.default_rng(4).shuffle(series)
        assert series.to_numpy().tolist() == expected
