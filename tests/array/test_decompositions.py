"""The kernels of QR, eigh and the SVD, by residuals and orthogonality, scaled as in LAPACK's own tests.

Each check takes one stack of hard matrices of every kind, so that they share their kernels.
"""

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from clcore.array.core.engine import engine_for
from clcore.array.linalg.host import decomposes_on_host
from tests.array.test_linalg import call, matrix

pytestmark = pytest.mark.device_only

THRESHOLD = 10  # LAPACK's tests allow a ratio of 30 to 50, in units of half an epsilon.


def with_spectrum(values, m, n, dtype):
    u, v = (
        np.linalg.qr(matrix(size, len(values), dtype=dtype, seed=size + seed))[0]
        for seed, size in enumerate((m, n))
    )
    return u * values @ v.conj().T


def hard(m, n, dtype, hermitian=False):
    """A stack: random, ill-conditioned, rank-deficient, clustered, graded, structured, tiny and huge."""
    k, facts, wide = min(m, n), np.finfo(dtype), np.result_type(dtype, float)
    eps, random, steps = float(facts.eps), matrix(m, n, dtype=wide), np.arange(min(m, n))
    spectra = [
        np.geomspace(1, eps, k),
        steps < k // 2,
        1 + steps * eps,
        np.where(steps, eps, 1),
        1 + steps % 3,
    ]
    if hermitian:
        q = np.linalg.qr(random)[0]
        stack = [q * (values * signs) @ q.conj().T for values in spectra for signs in (1, (-1) ** steps)]
    else:
        stack = [with_spectrum(values, m, n, wide) for values in spectra]
    rows, columns = np.indices((m, n))
    beside = abs(rows - columns) == 1
    stack += [
        random,
        random * np.geomspace(1, eps**2, n),
        random * np.geomspace(eps, 1, m)[:, None] * np.geomspace(eps, 1, n),
        random * (float(facts.tiny) / eps),
        random * (float(facts.max) * eps),
        np.zeros((m, n)),
        np.ones((m, n)),
        np.eye(m, n),
        np.eye(m, n)[::-1],
        1 / (1 + rows + columns),
        (rows == columns) * abs(rows - k // 2) + beside,  # Wilkinson's has close pairs of eigenvalues.
        (rows == columns) * abs(rows % 7 - 3) + beside * np.where(np.maximum(rows, columns) % 7, 1, eps**0.5),
    ]
    return np.array(stack).astype(dtype)


def widened(x):
    return x.astype(np.result_type(x.dtype, float))


def assert_small(error, scale, size, dtype):
    """The 1-norm of each error is a few roundings of that of its scale."""
    errors, scales = (abs(x).sum(-2).max(-1) for x in (error, scale))
    bound = THRESHOLD * size * float(np.finfo(dtype).eps) * scales
    assert (errors <= bound).all(), (np.flatnonzero(~(errors <= bound)), errors / bound)


def assert_orthonormal(q):
    identity = np.eye(q.shape[-1])
    assert_small(widened(q).conj().mT @ q - identity, identity, q.shape[-2], q.dtype)


def assert_like(found, expected):
    assert [(x.shape, x.dtype) for x in found] == [(x.shape, x.dtype) for x in expected]


def check_qr(a, mode="reduced"):
    q, r = found = call("qr", a, mode)
    assert_like(found, np.linalg.qr(a, mode))
    assert_orthonormal(q)
    # Each column is right to its own size.
    assert_small(*[x.mT[..., None] for x in (widened(q) @ r - a, widened(a))], a.shape[-2], a.dtype)
    assert not np.tril(r, -1).any()
    assert not np.diagonal(r, 0, -2, -1).imag.any()


def check_eigh(a):
    values, vectors = found = call("eigh", a)
    assert_like(found, np.linalg.eigh(a))
    lower = np.tril(widened(a), -1)
    whole = lower + lower.conj().mT + a.real * np.eye(a.shape[-1])
    assert_orthonormal(vectors)
    assert_small(
        widened(vectors) * values[..., None, :] @ vectors.conj().mT - whole, whole, a.shape[-1], a.dtype
    )
    assert (np.diff(values) >= 0).all()
    assert not vectors[..., 0, :].imag.any()
    np.testing.assert_array_equal(call("eigvalsh", a), values)


def check_svd(a, full=False):
    u, values, vh = found = call("svd", a, full)
    assert_like(found, np.linalg.svd(a, full))
    k = min(a.shape[-2:])
    assert_orthonormal(u)
    assert_orthonormal(vh.mT)
    product = widened(u[..., :k]) * values[..., None, :] @ vh[..., :k, :]
    assert_small(product - a, widened(a), max(a.shape[-2:]), a.dtype)
    assert (np.diff(values) <= 0).all()
    assert not np.signbit(values).any()
    np.testing.assert_array_equal(call("svdvals", a), values)


def check_all(m, n, dtype, full=False):
    a = hard(m, n, dtype)
    check_qr(a, "complete" if full else "reduced")
    check_svd(a, full)
    if m == n:
        check_eigh(hard(n, n, dtype, hermitian=True))


@pytest.fixture(params=["float32", pytest.param("complex128", marks=pytest.mark.thorough)])
def dtype(request):
    return supported(request.param)


def supported(dtype):
    if np.finfo(dtype).bits == 64 and not engine_for().float64:
        pytest.skip("it needs float64")
    return dtype


def counted(name, *arguments):
    """The launches, builds and reads of a call."""
    arrays = [xp.asarray(x) for x in arguments]
    before = cl.stats()
    getattr(xp.linalg, name)(*arrays)
    after = cl.stats()
    return (
        after.launches - before.launches,
        after.builds - before.builds,
        after.host_copies - before.host_copies,
    )


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_small_matrices(dtype):
    for m, n in ((1, 1), (2, 2), (3, 3), (7, 4), (4, 9), (1, 5), (32, 32)):
        check_all(m, n, supported(dtype), full=m % 2 == 1)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_small_matrices_with_a_gpu_s_kernels(dtype, gpu_schedules):
    for m, n in ((3, 3), (8, 8), (9, 9), (31, 31), (5, 128), (41, 7)):
        check_all(m, n, dtype, full=m % 2 == 1)


def test_blocked_methods(dtype, gpu_schedules):
    for m, n in ((33, 33), (45, 70), (151, 5), (1, 200)):
        check_all(m, n, dtype, full=m % 2 == 1)


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["float64", "complex64"])
def test_blocked_methods_with_this_device_s_schedules(dtype):
    for m, n in ((67, 67), (300, 40)):
        check_all(m, n, supported(dtype))


def test_one_matrix_is_shared_among_teams(dtype, gpu_schedules):
    check_qr(hard(700, 40, dtype)[0])
    for a in hard(100, 100, dtype, hermitian=True)[[1, 4, -1]]:
        check_eigh(a)


def test_nearly_parallel_reflectors_keep_their_orthogonality(dtype, gpu_schedules):
    check_qr(np.tri(300, dtype=dtype))
    check_eigh(np.ones((300, 300), dtype))


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_teams_that_wait_for_each_other_on_matrices_too_large_for_their_registers(dtype):
    if not engine_for().planner.machine.ptx:
        pytest.skip("it needs an NVIDIA GPU")
    for shape in ((70_001, 37), (3, 9001, 70), (1500, 700)):
        check_qr(matrix(*shape, dtype=dtype))
    for shape in ((2111, 2111), (5, 601, 601)):
        check_eigh(matrix(*shape, dtype=dtype))


@pytest.mark.parametrize("shape", [(2, 3, 6, 4), (4, 6), (2, 70, 45), (45, 70)])
def test_qr_has_lapack_s_signs_and_reflectors(shape, dtype, gpu_schedules):
    a = matrix(*shape, dtype=dtype)
    for mode in ("raw", "r", "complete"):
        found, expected = call("qr", a, mode), np.linalg.qr(a, mode)
        for ours, theirs in [(found, expected)] if mode == "r" else zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, 0, 2000 * np.finfo(dtype).eps, strict=True)


@pytest.mark.parametrize("n", [3, 9, 33])
def test_a_matrix_that_is_not_finite_gives_nans_and_spares_its_neighbours(n, dtype, gpu_schedules):
    a = hard(n, n, dtype, hermitian=True)
    clean = {name: call(name, a) for name in ("qr", "eigh", "svd")}
    a[1, -1, 0], a[2, 1, 1], a[3, -1, -1] = np.nan, np.inf, -np.inf
    for name, expected in clean.items():
        for ours, theirs in zip(call(name, a), expected, strict=True):
            np.testing.assert_array_equal(np.delete(ours, [1, 2, 3], 0), np.delete(theirs, [1, 2, 3], 0))
            assert name == "qr" or np.isnan(ours[1:4]).all()
    assert np.isnan(call("qr", a)[1][1:4]).any((1, 2)).all()


def test_ranks_of_nans_are_an_error():
    a = np.array([[1, np.nan], [0, 1], [1, 1]], "float32")
    for name, operands in (("matrix_rank", [a]), ("lstsq", [a, a[:, 0]])):
        with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
            call(name, *operands)
    assert np.isnan(call("pinv", a)).all()


def test_lapack_is_not_given_an_infinity_on_which_it_would_never_return(run_python):
    script = """
        import numpy as np
        import pytest
        import clcore.array as xp

        a = np.random.default_rng(0).random((3, 3), "float32")
        a[0, 0] = np.inf
        for name, operands in (("svd", [a]), ("pinv", [a]), ("lstsq", [a, a[:, 1]])):
            with pytest.raises(np.linalg.LinAlgError, match="infinity"):
                getattr(xp.linalg, name)(*operands)
    """
    run_python(script, timeout=60, CLCORE_DEVICE_ONLY="0", CLCORE_EAGER=None)


def test_eigh_reads_one_triangle_and_svd_can_use_it():
    a = matrix(2, 5, 5, dtype="complex64")
    whole, junk = a + a.conj().mT, np.tril(np.full((5, 5), np.nan, "float32"), -1)
    for found in (call("eigh", whole + junk, "U"), call("eigh", whole + junk.T + 1j * np.eye(5, dtype="f4"))):
        assert_small(whole @ found[1] - found[1] * found[0][:, None], whole, 5, "float32")
    u, values, vh = call("svd", whole + junk.T, hermitian=True)
    assert_small(u * values[:, None] @ vh - whole, whole, 5, "float32")
    np.testing.assert_allclose(values, np.linalg.svdvals(whole), atol=1e-5)
    with pytest.raises(ValueError, match="UPLO"):
        call("eigh", a, "X")


def test_views_integers_and_eager_evaluation():
    host = np.random.default_rng(0).integers(-9, 9, (3, 6, 5))
    x, expected = xp.asarray(host), np.linalg.svdvals(host)
    for view in (x.mT, x[:, ::-1], x.astype("float16"), xp.broadcast_to(x, (2, 3, 6, 5))):
        found = call("svdvals", view)
        np.testing.assert_allclose(found, np.broadcast_to(expected, found.shape), atol=1e-4)
    np.testing.assert_allclose(call("svdvals", xp.ones((2, 2), dtype="float32")), [2, 0], atol=1e-6)
    with xp.eager():
        check_svd(host.astype("float32"), full=True)


@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 0), (3, 0), (0, 3)])
def test_empty_matrices(shape):
    a = np.zeros(shape, "float32")
    for name in ("qr", "svd", *["eigh"] * (shape[-1] == shape[-2])):
        for ours, theirs in zip(call(name, a), getattr(np.linalg, name)(a), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
    assert call("pinv", a).shape == a.mT.shape


@pytest.mark.parametrize(
    ("shape", "columns", "rank"),
    [((9, 4), (), 4), ((9, 4), (3,), 2), ((4, 9), (2,), 4), ((9, 4), (0,), 4), ((4, 4), (), 0)],
)
def test_least_squares(shape, columns, rank, dtype):
    values = np.arange(1.0, 5) * (np.arange(4) < rank)
    a, b = with_spectrum(values, *shape, dtype), matrix(shape[0], *columns, dtype=dtype)
    a = a.astype(dtype)
    for ours, theirs in zip(call("lstsq", a, b, 1e-5), np.linalg.lstsq(a, b, 1e-5), strict=True):
        np.testing.assert_allclose(ours, theirs, 0, 200 * np.finfo(dtype).eps, strict=True)


def test_least_squares_keeps_the_rank_of_a_long_system_and_finds_an_exact_loss():
    a = matrix(20_000, 3, dtype="float32") * np.array([1, 1e-3, 1], "float32")
    a[:, 2] = a[:, 0]
    solution, residuals, rank, _ = call("lstsq", a, a @ np.array([1, 2, 1], "float32"))
    assert (rank, residuals.size) == (2, 0)
    np.testing.assert_allclose(solution, [1, 2, 1], rtol=1e-3)
    with pytest.raises(np.linalg.LinAlgError, match="as many rows"):
        call("lstsq", a, a[1:])


def test_least_squares_keeps_a_nan_to_its_own_column():
    a, b = matrix(9, 4, dtype="float32"), matrix(9, 3, dtype="float32", seed=1)
    expected = np.linalg.lstsq(a, b)
    b[5, 1] = expected[0][:, 1] = expected[1][1] = np.nan
    for ours, theirs in zip(call("lstsq", a, b), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_least_squares_with_a_column_of_zeros_and_no_cutoff():
    a = matrix(60, 40, dtype="float32") * (np.arange(40) != 7)
    b = a.sum(1)
    np.testing.assert_allclose(a @ call("lstsq", a, b, 1e-35)[0], b, atol=1e-3)


@pytest.mark.parametrize("rows", [40, 50])
def test_least_squares_finds_the_coefficients_of_small_columns(rows):
    supported("float64")
    sizes = np.logspace(0, -13, 40)
    a = matrix(rows, 40) * sizes
    np.testing.assert_allclose(call("lstsq", a, a @ (1 / sizes), 1e-17)[0], 1 / sizes, rtol=1e-9)


@pytest.mark.parametrize("rows", [2, 3])
def test_least_squares_is_not_spoiled_by_a_residual_that_overflows(rows):
    supported("float64")
    a, b = (
        np.array([[1, 1], [1, 1 + 2.0**-30], [0, 0]])[:rows] * 2.0**1000,
        np.array([0, 2.0**1000, 0])[:rows],
    )
    np.testing.assert_allclose(call("lstsq", a, b)[0], [-(2.0**30), 2.0**30], rtol=1e-5)


@pytest.mark.parametrize("rows", [4, 9])
def test_least_squares_of_subnormal_complex_numbers(rows):
    supported("float64")
    a, solution = matrix(rows, 4, dtype="complex128") * 1e-310, np.array([1, 2j, 3, 4 - 1j])
    np.testing.assert_allclose(call("lstsq", a, a @ solution)[0], solution, rtol=1e-9)


@pytest.mark.parametrize("order", [None, -2, 1, "fro", "nuc"])
def test_the_condition_number_is_nan_only_for_a_matrix_with_a_nan(order):
    a = np.array([[[x, 1], [1, 2]] for x in (np.inf, np.nan)], "float32")
    np.testing.assert_array_equal(call("cond", a, order), [np.inf, np.nan])


@pytest.mark.parametrize("name", ["qr", "eigh", "eigvalsh", "svd", "svdvals"])
def test_a_stack_of_small_matrices_is_one_launch(name, gpu_schedules):
    for n in (3, 20):
        launches, _, reads = counted(name, matrix(50, n, n, dtype="float32"))
        assert (launches, reads) == (1, 0)


@pytest.mark.parametrize("name", ["qr", "eigh", "svd"])
def test_a_blocked_method_is_one_program_and_never_waits(name, gpu_schedules, no_recipes):
    _, builds, reads = counted(name, matrix(40, 40, dtype="float32"))
    assert builds <= 1
    assert reads == 0


def test_a_gpu_leaves_only_a_few_small_matrices_to_the_host(gpu_schedules):
    with xp.device_only(False), xp.forbid_host_copies():
        shapes = (3, 3), (16, 40, 40), (17, 3, 3), (130, 130)
        on_host = [counted("eigvalsh", matrix(*shape, dtype="float32"))[0] == 0 for shape in shapes]
    assert on_host == [True, True, False, False]


def test_an_operand_that_leaves_no_room_goes_to_the_host(gpu_schedules):
    one, count = xp.ones((64, 64), dtype="float32"), engine_for().max_bytes // (4 * 64 * 64)
    with xp.device_only(False):
        found = [decomposes_on_host(xp.broadcast_to(one, (count // part, 64, 64))) for part in (4, 8)]
    assert found == [True, False]
