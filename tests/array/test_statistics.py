"""Reductions, running results, quantiles and histograms."""

import numpy as np

import clcore.array as xp
from tests.array.comparing import agree, needs_float64, refuse


def test_minmax_gives_both_extremes():
    x, out = xp.asarray([[3, -1, 4], [1, 5, -9]]), (xp.zeros(3, "int64"), xp.zeros(3, "int64"))
    assert [each.tolist() for each in xp.minmax(x)] == [-9, 5]
    assert [each.tolist() for each in xp.minmax(x, 1, initial=(2, 4), where=x > 0)] == [[2, 1], [4, 5]]
    xp.minmax(x, 0, out)
    assert [each.tolist() for each in out] == [[1, -1, -9], [3, 5, 4]]


def test_sums_and_products():
    agree(
        """
        t.sum(), t.sum(1), np.sum(t, (0, -1), keepdims=True), t.T.sum(0)
        np.sum(m, ()), np.sum(v[0]), np.sum([1, 2])
        b.sum(), u8.sum(), i8.sum(dtype="int8"), h.sum(), z.sum(), b.sum(dtype=bool), m.prod(0), i8[3:].prod()
        e.sum(1), e.sum(0), e.prod(), v.sum(initial=5)
        v.sum(where=b), m.sum(0, out=v[:5]), np.count_nonzero(k, 1)
        i[:3].sum(where=[1, 0, 2]), i.sum(where=1), np.nansum(odd[3:6], where=[1, 0, 1])
        """,
        ulps=8,
    )


def test_a_wider_out_widens_the_sum():
    agree(
        """
        big.sum(out=v[0, ...]), big.prod(out=w[0, ...]), np.cumsum(big, out=m[0, :2])
        np.cumulative_sum(big, out=v[:3], include_initial=True), b.sum(out=i[0, ...])
        """,
        big=np.full(2, 3e38, "float32"),
    )


def test_unusual_axes():
    agree("v[0].sum(0), v[0].max(-1), v[0].argmax(0), v[0].any(0), k.sum(np.array(1)), k.max((i[1], 1))")
    refuse(["v[0].sum(1)", "v[0].sum((0,))", "v[0].argmax(-2)", "v[0].mean(0)", "m.sum(1.0)"])


def test_extremes():
    agree(
        """
        m.max(), m.min(1, keepdims=True), b.max(), np.ptp(k, 0)
        e.max(0), e.max(1, initial=2), v.min(where=b, initial=0)
        m.argmax(), k.argmin(0), m.T.argmax(keepdims=True), v[0].argmax(), b.argmin(), m[:1].argmax(0)
        b.all(), k.any(0), odd.all(), e.all(), e.any(1), np.all(i, where=b)
        """
    )


def test_means_and_variances():
    agree(
        """
        m.mean(), k.mean(0), f.mean(1, keepdims=True), h.mean()
        z.mean(), e.mean(), v.mean(where=b), f.mean(dtype=float)
        m.var(), k.std(1), m.std(0, ddof=1), np.var(v, correction=1.5), z.var(), v.var(ddof=9), v.std(where=b)
        np.average(m, 1), np.average(v, weights=i), np.average(m, 0, i[:4], returned=True)
        """,
        ulps=8,
    )


def test_covariances():
    agree(
        """
        np.cov(m), np.cov(v), np.cov(v, w, bias=True), np.cov(m, rowvar=False), np.corrcoef(m)
        np.cov(v, w, fweights=i, aweights=abs(w))
        """,
        ulps=32,
    )


def test_running_results():
    agree(
        """
        m.cumsum(), m.cumsum(0), np.cumprod(m, -1), b.cumsum(), e.cumsum(1), v[0].cumsum()
        np.cumulative_sum(m, axis=1, include_initial=True), np.cumulative_prod(v[:0], include_initial=True)
        """,
        ulps=8,
    )


def test_reductions_without_nan():
    agree(
        """
        np.nansum(holes, 1), np.nanprod(holes), np.nanmax(holes, 1)
        np.nanmin(holes), np.nanmean(holes, 1), np.nanmax(i)
        np.nanvar(holes, 0, ddof=1), np.nanstd(holes, 1), np.nancumsum(holes)
        np.nanargmax(holes), np.nanargmin(holes, 0)
        np.nanmedian(holes, 1), np.nanquantile(holes, [0.3, 1], 1), np.nanpercentile(holes, 40)
        """,
        ulps=8,
    )


def test_medians_and_quantiles():
    agree(
        """
        np.median(v), np.median(m, 0), np.median(t, (0, 2), keepdims=True)
        np.median(i), np.median(holes, 1), np.median(e)
        np.quantile(v, 0.3), np.percentile(m, [0, 25, 100], 1)
        np.quantile(holes, 0.5, 1), np.quantile(i, abs(v) / 9)
        """,
        ulps=8,
    )


def test_histograms():
    agree(
        """
        np.bincount(i), np.bincount(i, v, minlength=6), np.bincount(i[:0], minlength=2)
        np.histogram(t), np.histogram(t, 4, (-1, 1), density=True)
        np.histogram(v, [-1, 0, 0.5, 2], weights=w)
        np.histogram(np.linspace(0, 1, 31), 30)
        np.histogram(np.ones(3), 2)
        np.histogram(e, 2), np.histogram(u8, 256, (0, 256))
        np.histogram_bin_edges(t, "sturges"), np.histogram_bin_edges(t, "fd"), np.histogram2d(v, w, (2, 3))
        """,
        ulps=4,
    )


@needs_float64
def test_edges_in_single_precision_are_rounded_from_double():
    agree("np.histogram(np.arange(31, dtype='f4') / 30, 10, (0, 1))")


def test_differences_and_integrals():
    agree(
        """
        np.diff(m), np.diff(m, 2, 0), np.diff(b), np.diff(v, prepend=0, append=w[:2]), np.ediff1d(m, 1.0)
        np.gradient(m, 0.5), np.gradient(v, np.arange(7.0) ** 2, edge_order=2)
        np.trapezoid(m, v[:5]), np.trapezoid(i)
        np.interp(odd, [-1, 0, 2], v[:3]), np.interp(v, [0, 1], [2, 3], -5, 5)
        np.interp(v, [3, 1], [2, 3], period=2.5)
        np.convolve(v, w[:4]), np.convolve(w[:4], v, "same")
        np.correlate(v, w[:3]), np.correlate(w[:4], v, "same")
        np.polyval([2, 0, 1], v), np.unwrap(v * 5)
        """,
        ulps=16,
    )


def test_bad_arguments():
    refuse(
        """
        np.cov(v, fweights=abs(w))
        np.cov(v, ddof=1.5)
        m.sum(2)
        m.sum((0, 0))
        m.sum(1.0)
        m.sum(0, out=v)
        e.max()
        e.argmax(1)
        m.argmax((0, 1))
        v.max(where=b)
        m.cumsum(2)
        np.cumulative_sum(m)
        np.var(v, ddof=1, correction=1)
        np.average(m, weights=v)
        np.average(v, weights=np.zeros(7))
        np.nanargmax(holes, 1)
        np.quantile(v, 1.5)
        np.percentile(v, 50, method="guess")
        np.bincount(i - 1)
        np.bincount(v)
        np.histogram(odd)
        np.histogram(v, 0)
        np.histogram(v, [1, 0])
        np.diff(v, -1)
        np.gradient(v[:1])
        np.interp(v, v, m)
        np.convolve(v, [])
        """
    )


def test_quantile_methods():
    methods = """linear lower higher nearest midpoint inverted_cdf averaged_inverted_cdf closest_observation
        interpolated_inverted_cdf hazen weibull median_unbiased normal_unbiased"""
    lines = [f"np.quantile(m, q, method={method!r})" for method in methods.split()]
    agree(lines, 32, q=np.array([0, 0.01, 0.125, 0.175, 0.25, 0.5, 0.83, 1]))
