"""NumPy's answers for unusual inputs: non-finite values, huge sizes, few or many axes, and rare options."""

import io

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from tests.array.comparing import agree, numpy_before, refuse


def test_infinities_and_nan():
    agree(
        """
        np.interp([.5, 1.5, 2.5, 3, 3.5, nan, inf, -inf], [0, 1, 2, 3, 4], [inf, 1, -inf, -inf, nan])
        np.interp([-1., .5, 3, nan, inf, -inf, 0, 1], [-inf, 0, .5, 1, inf], [1., 2, 3, 4, 5])
        np.interp([.5, 1.5, nan], [0, 1, 2], [complex(inf, 1), 1 + 2j, complex(3, inf)])
        np.digitize(odd, [2, 1, -inf]), np.digitize(odd, [inf, inf, 0], True), np.digitize(odd, [1., 1, 1])
        np.searchsorted(np.sort(odd), odd), np.searchsorted(np.sort(odd), odd, 'right')
        np.histogram(odd, [-inf, 0, inf]), np.histogram(odd, [0, 1, nan]), np.histogram(odd, 4, (-3, 3))
        np.gradient(np.array([1, 2, nan, 4, 5, inf, 7]), np.arange(7.))
        np.convolve(v, [inf, 1, 2]), np.convolve(np.array([1, 2, nan]), v, 'same')
        np.correlate(v, np.array([1, 2, -inf]), 'full'), np.convolve(v, np.array([1, inf]), 'same')
        np.polyval([1., 2, 3], odd), np.polyval([], odd), np.unwrap(odd[1:])
        np.prod(np.array([1e30, 1e30], 'f4'), initial=1e-30)
        """,
        ulps=8,
    )
    if numpy_before("2.6.0"):  # Later releases refuse these edges.
        agree("np.digitize([1.], [nan, nan]), np.digitize(odd, [0, 1, nan]), np.digitize(odd, [nan, 1, 0])")
    refuse("""
        np.digitize(v, [1, nan, 2, 3])
        np.histogram(odd)
        np.histogram(v, 4, (0, inf))
        np.histogram(v, 100, (1, 1 + 1e-15))
        np.asarray_chkfinite(odd)
    """)


@pytest.mark.parametrize(
    "line",
    [
        "np.repeat(np.arange(4), [2**62] * 4)",
        "np.repeat(np.arange(3), [2**63 - 1, 2**63 - 1, 5])",
        "np.repeat(np.arange(4), 2**62)",
        "np.repeat(np.ones((0, 4)), 2**62, axis=1)",
        "np.repeat(np.ones((0, 4)), -1, axis=1)",
        "np.tile(np.arange(4), 2**62)",
        "np.tile(np.arange(4), (2**32, 2**32))",
        "np.pad(v, 2**62)",
        "np.pad(v[None], 2**32, 'edge')",
        "np.kron(np.broadcast_to(1., 2**32), np.broadcast_to(1., 2**32))",
        "np.broadcast_to(v, (2**32, 2**32, 7))",
        "np.reshape(v[:0], (2**32, 2**32))",
        "np.ravel_multi_index(([2**62], [1]), (2**63 - 1, 4))",
        "np.ravel_multi_index(([0], [0]), (0, 4), 'wrap')",
        "np.unravel_index([5], (2**62, 8))",
        "np.unravel_index([0], (-1, -1))",
        "np.bincount([2**62])",
    ],
)
def test_impossible_sizes_are_refused(line):
    """There is no comparison here, since NumPy crashes on some of these."""
    with pytest.raises(ValueError, match=r"too big|negative|cannot reshape|invalid"):
        eval(line, {"np": xp, "v": xp.ones(7)})


def test_no_axes_and_one():
    agree("""
        np.array(5).squeeze(axis=-1), np.squeeze(np.array(5), 0), np.count_nonzero(np.array(5), axis=0)
        np.lexsort(np.array([3, 1])), np.argpartition(np.array(5), 0), np.diff(np.array(5), 0)
        np.diff(i, 0, prepend=1), np.repeat(i, 2.), np.repeat(e, 2, 0), np.tile(i, 0), np.kron(2, 3)
        np.delete(i, b.tolist()), np.delete(i, []), np.r_[1, 2.5]
        np.quantile(u8, [0, 1]), np.quantile(b, 1), np.roll(i, 2.), np.concatenate((u8, 1), axis=None)
        np.nanmean(v[0], 0), np.nanvar(v[0], -1), np.histogramdd(np.array(2.), 2)
        np.apply_along_axis(lambda x: x.sum() if x[0] else 0.5, 1, np.array([[1, 2], [0, 1]]))
    """)
    refuse("""
        np.delete(np.arange(3), True)
        np.delete(np.arange(3), [True, False])
        np.insert(np.arange(3), np.array(True), 1)
        np.unravel_index([0], ())
        np.digitize(1, 2)
        np.histogram2d(m, m)
        np.matvec(v, v)
        np.vecmat(v, v)
        np.reshape(m, -1, order='K')
    """)


def test_memory_order_with_broadcast_axes():
    agree("""
        np.broadcast_to(np.array([1, 2]), (2, 2)).ravel('K'), np.broadcast_to(i, (2, 7)).flatten('K')
        np.broadcast_to(k.T[:, None], (5, 2, 4)).ravel('K'), np.broadcast_to(k.T, (2, 5, 4)).ravel('K')
        np.broadcast_to(k.T[..., None], (5, 4, 2)).ravel('K'), k.T[::-1, ::2].ravel('K')
    """)


def test_many_axes():
    agree(
        """
        np.kron(tall, tall), tall.sum(keepdims=True), tall.argmax(keepdims=True), tall.std()
        np.median(tall, keepdims=True), np.tensordot(full, full, ([*range(31, 15, -1)],) * 2)
        full @ full, full.max((0, 31), keepdims=True), np.isin(full, [1, 2])
        """,
        ulps=4,
        tall=np.arange(4.0).reshape(2, *[1] * 16, 2),
        full=np.arange(8.0).reshape(2, *[1] * 29, 2, 2),
    )


def test_options_of_ufuncs_with_two_results():
    agree("""
        np.divmod(i, 2, out=(np.zeros(7, int), np.zeros(7, 'f4')))
        np.divmod(i, 2, i, None), i
        np.divmod(i, 2, out=(i * 0 - 1, i), where=b), np.divmod(u8, 2, dtype='f4')
        np.modf(v, w, v), np.frexp(v, out=(w, i))
    """)
    refuse("""
        np.divmod(v, 2, out=(i, i))
        np.divmod(i, 2, out=i)
    """)


@pytest.mark.skipif(not numpy_before("2.5.0"), reason="NumPy has dropped them")
def test_cross_products_in_a_plane():
    agree("np.cross(m[:, :2], m[:, 2:]), np.cross(m[:, 2:], m[:, :2]), np.cross(m[:, :2], m[:, 3:])")


def test_options_of_products():
    agree(
        """
        np.matmul(m, m, axes=[(1, 0), (0, 1), (0, 1)]), np.matmul(m, v[:4], axes=[(1, 0), 0, 0])
        np.matmul(t, t, axes=[(0, 1), (1, 0), (2, 0)]), np.matmul(m, m.T, order='F').flags.f_contiguous
        np.matmul(s, s, out=np.zeros((2, 4, 4), s.dtype)), np.matmul(s * 3, s, dtype=int, casting='unsafe')
        np.vecdot(m, m, axis=0, keepdims=True), np.vecdot(m, m.T, axes=[0, 1]), np.vecdot(m, m, keepdims=True)
        np.matvec(m, v[:4], axes=[(1, 0), 0, 0]), np.vecmat(z[:4], m, dtype='c8')
        np.linalg.multi_dot([s, s, s], out=s * 0)
        """,
        ulps=16,
    )
    refuse("""
        np.matmul(m, m, axes=[(1, 0), (0, 1)])
        np.matmul(m, m, axes=[0, 0, 0])
        np.matmul(f, k.T, casting='no')
        np.linalg.cross(v[:2], v[:2])
    """)


def test_weighted_quantiles():
    agree(
        """
        np.quantile(v, [0, .3, .5, 1], weights=i, method='inverted_cdf')
        np.percentile(k, [10, 60], 1, weights=i[:5], method='inverted_cdf', keepdims=True)
        np.quantile(holes, .5, 1, weights=i[:4], method='inverted_cdf')
        np.nanquantile(holes, .5, 1, weights=np.arange(12).reshape(3, 4), method='inverted_cdf')
        """
    )
    refuse("""
        np.quantile(v, .5, weights=i)
        np.quantile(v, .5, weights=i - 1, method='inverted_cdf')
        np.quantile(m, .5, weights=i, method='inverted_cdf')
    """)


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_directives_of_r_and_c():
    agree("""
        np.r_['0,2', [1, 2], [3, 4]], np.r_['1,2,0', i, i], np.r_['-1', k, k], np.r_['0,3,1', i, i]
        np.r_['0,2,0', 1:4, 5], np.r_['0,4,-2', k, k], np.c_['0', i, i], np.c_[1:3, 3:5], np.c_[1, 2]
    """)
    refuse("""
        np.r_['x', i]
        np.r_[i, '0']
    """)
    for directive in "rc":
        found, expected = xp.r_[directive, 1:4], np.r_[directive, 1:4]
        assert type(found) is np.matrix
        np.testing.assert_array_equal(found, expected)


def test_less_common_functions():
    agree(
        """
        np.real_if_close(z), np.real_if_close(v + 1e-20j), np.real_if_close(z, 1e20), np.real_if_close(i)
        np.sort_complex(i8), np.sort_complex(z), np.sort_complex(f), np.sort(v, -1, None, None)
        np.apply_over_axes(np.sum, t, [0, -1]), np.mask_indices(3, np.triu, 1), np.asarray_chkfinite(v)
        np.require(m, 'f4', ['F', 'W']).flags.f_contiguous, np.require(m, None, 'C') is m
        np.require(np.broadcast_to(v, (2, 7)), None, 'W').flags.writeable, np.require(v[1:], None, 'O').base
        np.isfortran(m.T), np.isfortran(v), np.common_type(f, h)
        np.min_scalar_type(i[0]), np.min_scalar_type(i)
        x = np.broadcast(k[:2, :1], i[:2], 1); x.shape, x.size, x.ndim, x.numiter, next(x), x.index, list(x)
        np.einsum_path('ij,jk,kl', m, m.T, m), np.histogram_bin_edges(t ** 2, 'doane'), np.convolve(v, w, 1)
        np.emath.sqrt(v), np.emath.sqrt(i), np.emath.log(f), np.emath.arccos(v * 9), np.emath.logn(2, v)
        np.emath.power(i + 1, -2), np.emath.power(v, 2), np.arange(3, like=v), np.eye(2, like=v)
        """,
        ulps=16,
    )


def test_tensor_equations():
    agree(
        """
        np.linalg.tensorsolve(s.reshape(2, 2, 4), m[:2, :2]), np.linalg.tensorinv(s.reshape(4, 2, 2), 1)
        np.linalg.tensorsolve(s.reshape(4, 2, 2), m[:2, :2], axes=(0,))
        """,
        ulps=1000,
    )
    refuse("""
        np.linalg.tensorsolve(t, m)
        np.linalg.tensorinv(t, 0)
    """)


@pytest.mark.parametrize(
    "line",
    [
        "np.pad(a, 1, lambda line, widths, axis, options: line.__setitem__(0, 7))",
        "np.histogram(a, 'stone')[0]",
        "np.where(a > 1, None, 1)",
        "np.arange(numpy.datetime64('2020-01-01'), numpy.datetime64('2020-01-03'))",
        "np.polyval(a, numpy.poly1d([1, 1])).coeffs",
        "np.matmul(a, a, signature='ff->f')",
        "np.finfo(numpy.longdouble).max",
    ],
)
def test_work_that_only_numpy_can_do_goes_to_the_host(line):
    found, expected = (eval(line, {"np": m, "numpy": np, "a": m.asarray([1, 2, 4], "f4")}) for m in (xp, np))
    np.testing.assert_array_equal(np.array(found), expected)


def test_files_of_other_data_are_read_to_the_host():
    np.save(file := io.BytesIO(), np.array(["a", "b"]))
    file.seek(0)
    assert xp.load(file).tolist() == ["a", "b"]
    assert xp.genfromtxt(io.StringIO("x,y\n1,2"), delimiter=",", names=True)["y"] == 2
    assert xp.genfromtxt(["1,,3"], delimiter=",", usemask=True).mask.tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("line", "enough"),
    [
        ("np.polyval(x[:n] / 100, x / 100)", 9),
        ("np.diff(x % 2, n)", 4),
        ("np.select([x == each for each in range(n)], [x + each for each in range(n)])", 12),
        ("np.einsum(','.join('i' * n) + '->i', *[x / 64 + each / 64 for each in range(n)])", 13),
    ],
)
def test_builds_level_off_as_an_argument_grows(line, enough):
    def check(sizes):
        before = cl.stats().builds
        for n in sizes:
            found, expected = (eval(line, {"np": m, "n": n, "x": m.arange(64, dtype="f4")}) for m in (xp, np))
            np.testing.assert_allclose(xp.to_numpy(found), expected, rtol=1e-4)
        return cl.stats().builds - before

    check(range(1, enough + 1))
    assert check([enough + 1, enough + 2, 19, 24]) == 0
