"""Linear algebra agrees with NumPy's, wherever it runs. test_decompositions.py has the hard matrices."""

import inspect

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp


def matrix(*shape, dtype="float64", seed=0):
    re, im = np.random.default_rng(seed).standard_normal((2, *shape))
    return (re + 1j * im if np.dtype(dtype).kind == "c" else re).astype(dtype)


def positive(*shape, dtype="float64"):
    a = matrix(*shape, dtype=dtype)
    return a @ a.conj().mT + np.eye(shape[-1], dtype=dtype)


def call(name, *arguments, **options):
    arguments = [xp.asarray(x) if isinstance(x, np.ndarray) else x for x in arguments]
    found = getattr(xp.linalg, name)(*arguments, **options)
    return [xp.to_numpy(x) for x in found] if isinstance(found, tuple) else xp.to_numpy(found)


def check(name, *arguments, rtol=1e-11, **options):
    found, expected = call(name, *arguments, **options), getattr(np.linalg, name)(*arguments, **options)
    for ours, theirs in zip(found, expected, strict=True) if isinstance(found, list) else [(found, expected)]:
        scale = np.max(abs(theirs), initial=0, where=np.isfinite(theirs))
        np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=rtol * scale, strict=True)


def check_factorisations(shape, dtype):
    """By residuals, which unlike the answers do not grow with the condition number."""
    a, b, n = matrix(*shape, dtype=dtype), matrix(*shape[:-1], 19, dtype=dtype, seed=1), shape[-1]
    bound, hermitian = 2 * (n + 2) * np.finfo(dtype).eps, positive(*shape, dtype=dtype)
    with xp.forbid_host_copies():
        x, lower = call("solve", a, b), call("cholesky", hermitian)
        check("slogdet", a, rtol=bound * 50)
    assert (x.dtype, lower.dtype) == (dtype, dtype)
    assert abs(a @ x - b).max() <= bound * abs(a).max() * abs(x).max()
    assert abs(lower @ lower.conj().mT - hermitian).max() <= bound * abs(hermitian).max()
    assert not np.triu(lower, 1).any()


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_small_factorisations(dtype):
    for shape in ((3, 2, 2), (300, 5, 5), (2, 32, 32)):
        check_factorisations(shape, dtype)


@pytest.mark.parametrize(("shape", "dtype"), [((150, 150), "float64"), ((2, 48, 48), "complex128")])
def test_blocked_factorisations(shape, dtype):
    check_factorisations(shape, dtype)


@pytest.mark.parametrize("shape", [(70, 4, 4), (3, 20, 20), (1, 300, 300)])
def test_a_gpu_s_panels_on_this_device(shape, gpu_schedules):
    check_factorisations(shape, "float64")


@pytest.mark.device_only
@pytest.mark.parametrize("n", [3, 20])
def test_a_gpu_solves_a_stack_of_small_systems_in_one_launch(n, gpu_schedules):
    a, b = matrix(70, 1, n, n, dtype="float32"), matrix(2, n, 3, dtype="float32")
    a += 2 * n * np.eye(n, dtype="float32")[::-1]
    for name, operands in (("solve", [a, b]), ("inv", [a]), ("det", [a / n]), ("slogdet", [a])):
        before = cl.stats().launches
        check(name, *operands, rtol=1e-5)
        assert cl.stats().launches == before + 1, name
    a[69] = 1
    with pytest.raises(np.linalg.LinAlgError, match=r"Singular matrix, at index \(69, 0\)"):
        call("solve", a, b)


def test_solve_broadcasts_promotes_and_leaves_its_inputs():
    a = matrix(2, 1, 4, 4)
    check("solve", a, matrix(4))
    check("solve", a, matrix(3, 4, 2, dtype="float32"))
    check("inv", np.array([[0, 2], [4, 1]]))
    x = xp.asarray(a)
    np.testing.assert_allclose(xp.to_numpy(xp.linalg.inv(x.mT)), np.linalg.inv(a.mT), rtol=1e-11)
    np.testing.assert_array_equal(xp.to_numpy(x), a)


def test_solve_with_no_columns_still_checks_the_matrix():
    check("solve", matrix(3, 3), matrix(3, 0))
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        call("solve", np.ones((3, 3)), matrix(3, 0))


def test_pivoting_rescues_a_tiny_leading_element():
    np.testing.assert_array_equal(call("solve", np.array([[1e-20, 1], [1, 1]]), np.array([1.0, 2])), [1, 1])


def test_determinants():
    check("det", matrix(5, 4, 4))
    check("det", matrix(3, 3, dtype="complex128"))
    assert call("det", np.eye(5)[[1, 0, 2, 3, 4]]) == -1
    assert call("det", np.diag([1e200, 1e200, 1e-200, 1e-200])) == pytest.approx(1, rel=1e-15)
    check("slogdet", np.diag([1e300, -1e300, 1e300]))
    singular = np.array([[1.0, 2], [2, 4]])
    assert (call("det", singular), call("slogdet", singular)) == (0, [0, -np.inf])
    assert np.isnan(call("det", np.array([[0, 1], [np.nan, 1]])))


def test_cholesky_reads_one_triangle():
    a = positive(3, 6, 6, dtype="complex64")
    check("cholesky", np.tril(a), rtol=1e-5)
    check("cholesky", np.triu(a), upper=True, rtol=1e-5)


def test_failures_name_the_matrix():
    stack = np.stack([np.eye(3), np.ones((3, 3))])
    with pytest.raises(np.linalg.LinAlgError, match=r"Singular matrix, at index \(1,\)"):
        call("inv", stack)
    for row in (0, 149):
        late = np.eye(150)
        late[row, row] = 0
        with pytest.raises(xp.linalg.LinAlgError, match=r"Singular matrix$"):
            call("solve", late, matrix(150, 19))
        with pytest.raises(xp.linalg.LinAlgError, match="not positive definite"):
            call("cholesky", late)


@pytest.mark.parametrize("name", ["inv", "det", "slogdet", "cholesky"])
def test_empty_stacks_and_matrices(name):
    check(name, np.zeros((0, 3, 3)))
    check(name, np.zeros((2, 0, 0)))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *[(name, {}) for name in ("svdvals", "eigvalsh", "qr", "pinv", "matrix_rank", "cond")],
        ("svd", {"compute_uv": False}),
        ("svd", {"compute_uv": False, "hermitian": True}),
        ("qr", {"mode": "r"}),
        ("pinv", {"rtol": 0.3}),
        ("pinv", {"rcond": np.array([0.3, 0.01]), "hermitian": True}),
        ("matrix_rank", {"rtol": 0.3}),
        ("matrix_norm", {"ord": "nuc"}),
    ],
)
@pytest.mark.parametrize("in_kernels", [False, True])
def test_decompositions_are_not_implicit_copies(name, options, in_kernels):
    with xp.device_only(in_kernels), xp.forbid_host_copies():
        check(name, positive(2, 4, 4) - 3 * np.eye(4), **options)


@pytest.mark.parametrize("name", ["eig", "eigvals"])
def test_general_eigenvalues_take_a_counted_copy_that_can_be_forbidden(name):
    x, before = xp.asarray(matrix(2, 4, 4)), cl.stats().host_copies
    getattr(xp.linalg, name)(x)
    assert cl.stats().host_copies == before + 1
    with xp.forbid_host_copies(), pytest.raises(RuntimeError, match=r"linalg\.\w+ would copy"):
        getattr(xp.linalg, name)(x)


@pytest.mark.parametrize("name", ["solve", "inv", "cholesky", "det", "slogdet", "qr", "lstsq", "eigh", "svd"])
def test_a_cpu_lends_its_memory_to_lapack(name, device):
    if device.type & cl.DeviceType.GPU:
        pytest.skip("it needs a CPU")
    hosts = [positive(100, 100) / 40, matrix(100, 100)][: 1 + (name in ("solve", "lstsq"))]
    with xp.device_only(False), xp.forbid_host_copies():
        arrays, before = [xp.asarray(x) for x in hosts], cl.stats()
        found = getattr(xp.linalg, name)(*arrays)
        assert cl.stats().launches == before.launches
        if arrays[0].queue.context._quirks.maps_in_place:
            assert cl.stats().host_copies == before.host_copies
        expected = getattr(np.linalg, name)(*hosts)
        for ours, theirs in zip(
            *[x if isinstance(x, tuple) else [x] for x in (found, expected)], strict=True
        ):
            np.testing.assert_allclose(xp.to_numpy(ours), theirs, 1e-9, 1e-12, strict=True)
        np.testing.assert_array_equal(xp.to_numpy(arrays[0]), hosts[0])


def test_lapack_takes_views_and_pending_arrays_and_its_failures_name_the_matrix():
    a = positive(2, 100, 100)
    with xp.device_only(False):
        x = xp.asarray(a)
        found = xp.linalg.inv((x * 2)[1, :0:-1, 1:])
        np.testing.assert_allclose(xp.to_numpy(found), np.linalg.inv(2 * a[1, :0:-1, 1:]), atol=1e-10)
        x[1] = 0
        with pytest.raises(np.linalg.LinAlgError, match=r"Singular matrix$"):
            xp.linalg.inv(x[1])
        with pytest.raises(np.linalg.LinAlgError, match=r"Singular matrix, at index \(1,\)"):
            xp.linalg.inv(x)


def test_least_squares_and_general_eigenvalues():
    check("lstsq", matrix(9, 3), matrix(9))
    check("eig", matrix(4, 4, dtype="complex128"))
    np.testing.assert_array_equal(call("eigvals", np.diag([2.0, 3])), np.array([2, 3], complex), strict=True)
    assert xp.linalg.svd(xp.eye(2))._fields == ("U", "S", "Vh")


@pytest.mark.parametrize("order", [1, -np.inf, "fro", "nuc"])
def test_a_singular_matrix_has_an_infinite_condition_number(order):
    stack = np.stack([matrix(3, 3), np.zeros((3, 3)), np.ones((3, 3))])
    expected = [np.linalg.cond(stack[0], order), np.inf, np.inf]
    np.testing.assert_allclose(call("cond", stack, order), expected, rtol=1e-11)
    check("cond", stack[:0], order)
    with pytest.raises(np.linalg.LinAlgError, match="empty"):
        call("cond", stack[:, :0, :0], order)


@pytest.mark.parametrize("module", ["linalg", "fft"])
def test_operands_take_numpys_keywords(module):
    for name in getattr(xp, module).__all__:
        ours, theirs = (getattr(getattr(each, module), name) for each in (xp, np))
        if inspect.isroutine(ours):
            first = next(iter(inspect.signature(theirs).parameters.values()))
            if first.kind is first.POSITIONAL_OR_KEYWORD:
                inspect.signature(ours).bind_partial(**{first.name: None})


def test_products():
    a = matrix(2, 3, 3)
    check("cross", a, a[0], axis=-2)
    check("outer", matrix(4), matrix(3))
    check("diagonal", a, offset=1)
    check("trace", a, offset=-1)
    check("cond", a, 1)
    for n in (0, 1, 5, -2):
        check("matrix_power", a, n)
    check("multi_dot", [matrix(3), matrix(3, 2), matrix(2, 4), matrix(4, 3)])


@pytest.mark.parametrize(
    ("order", "axis", "keepdims"), [(2, None, False), (1, (2, 0), True), (np.inf, 1, False)]
)
def test_norms(order, axis, keepdims):
    check("vector_norm", matrix(2, 3, 4), ord=order, axis=axis, keepdims=keepdims)
    check("matrix_norm", matrix(2, 3, 4), ord="fro" if order == 2 else order, keepdims=keepdims)


@pytest.mark.parametrize(
    ("name", "shapes", "error", "message"),
    [
        ("inv", [(3,)], np.linalg.LinAlgError, "needs a matrix"),
        ("det", [(2, 3)], np.linalg.LinAlgError, r"square; got shape \(2, 3\)"),
        ("solve", [(3, 3), (2, 1)], ValueError, "as many rows"),
        ("solve", [(2, 3, 3), (4, 3, 1)], ValueError, "broadcast"),
        ("cross", [(2,), (3,)], ValueError, "vectors of 3"),
        ("outer", [(2, 2), (3,)], ValueError, "1-dimensional"),
    ],
)
def test_bad_shapes(name, shapes, error, message):
    with pytest.raises(error, match=message):
        call(name, *map(np.ones, shapes))
