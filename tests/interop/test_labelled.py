"""Operands with labels or masks, and data that no device holds, give what they give in NumPy."""

import io
from fractions import Fraction

import numpy
import pandas as pd
import pytest
import scipy.sparse
import scipy.special
import xarray as xr

import clcore.array as xp
from tests.array.comparing import needs_float64

pytestmark = [needs_float64, pytest.mark.filterwarnings("error", "ignore:the matrix subclass")]

LINES = """
np.log(series)
np.log(frame)
np.mean(series)
np.hypot(series, series.sort_index())
np.hypot(np.arange(4.), series)
numpy.hypot(series, np.arange(4.))
np.arange(4.) + series
series * np.arange(4.)
series - np.arange(4.).sum()
series > np.arange(4.)
np.arange(4.) == series
np.maximum.accumulate(series)
np.add.reduce(masked)
np.cumsum(series)
np.clip(series, np.zeros(4), 2)
np.round(frame / 7, 2)
np.where(series > 1, 1, 0)
np.unique(series)
np.dot(frame.T, np.arange(3.))
np.mean(masked)
np.sort(masked)
np.exp(masked)
np.add(np.arange(3), masked)
np.argmax(masked)
np.copy(masked, subok=True)
np.asanyarray(masked)
np.zeros_like(masked)
np.astype(masked, "int32")
np.concatenate([masked, masked])
numpy.sum(np.arange(3), where=masked > 0)
np.ma.masked_less(np.arange(3), 1)
np.linalg.inv(matrix)
np.arange(2.) @ matrix
matrix * np.arange(4.).reshape(2, 2)
np.arange(4.).reshape(2, 2) * matrix
(np.eye(2) != scipy.sparse.csr_array(matrix)).tolist()
np.arange(2) == numpy.array(["a", "b"])
np.linalg.matrix_power(np.array([[Fraction(1, 3)]]), 2)
np.fft.fftshift(["a", "b"])
np.sqrt(grid).mean("x")
np.hypot(grid, grid.T)
np.sum(grid, axis=0)
special.erf(series)
a = np.arange(4.); view = a[:]; a += series; view
a = np.arange(3.); np.add(a, masked, out=a); a
host = numpy.zeros(3); np.cumsum(np.arange(3.), out=host); host
host = numpy.zeros(3); np.exp(np.zeros(3), out=host); host
frame["log"] = np.log10(frame.sort_values("v", ascending=False).v); frame
frame["n"] = np.arange(3); frame
frame.groupby("g").v.agg(np.mean)
frame[np.array([1, 2, 3]) > 1]
frame.loc[np.array([1, 2, 3]) > 1, "v"]
frame.iloc[np.array([2, 0])]
frame.loc[np.array([1, 2, 3]) > 1, "v"] = np.arange(2.); frame
pd.DataFrame(numpy.eye(2))[np.arange(2) > 0]
series[np.arange(4) > 1]
series.where(np.arange(4) > 1, np.arange(4.))
series.fillna(np.arange(4.).mean())
pd.DataFrame({"x": np.arange(3), "y": np.ones(3)})
pd.DataFrame(np.arange(6.).reshape(3, 2))
pd.Series(np.arange(3.), index=np.arange(3) * 2)
xr.DataArray(np.arange(6.).reshape(3, 2), dims=("x", "y")).mean("x")
grid + np.arange(2.)
np.where(np.arange(2) > 0, "yes", "no")
np.select([np.arange(3) > 1], ["big"], "small")
np.array(["b", "a"])[np.argsort(np.array(["b", "a"]))]
np.unique(["b", "a", "b"], return_counts=True)[1]
np.arange("2024-01", "2024-04", dtype="datetime64[M]")
np.zeros(2, [("a", "f4"), ("b", "i4")])
np.full(2, None)
np.arange(3).astype(str)
np.fromiter(iter("ab"), "U1")
np.loadtxt(io.StringIO("a b"), str)
np.arange(2) == object()
np.arange(2) != Fraction(1)
np.ndarray((2, 3), dtype="f4", order="F").strides
np.arange(3, dtype="int16").byteswap()
np.array([1 + 2j], "complex64").byteswap(True).tobytes()
"""


def run(line, np, special):
    names = {
        **globals(),
        "np": np,
        "special": special,
        "series": pd.Series([4.0, None, 1, 2], index=[3, 1, 0, 2]),
        "frame": pd.DataFrame({"g": [1, 1, 2], "v": [1.0, 10, 100]}),
        "masked": numpy.ma.array([3.0, 9, 1], mask=[0, 1, 0]),
        "matrix": numpy.array([[2.0, 0], [1, 4]]).view(numpy.matrix),
        "grid": xr.DataArray([[1.0, 2], [3, 4]], dims=("x", "y")),
        "Fraction": Fraction,
        "io": io,
    }
    statements, _, expression = line.rpartition("; ")
    exec(statements, names)
    result = eval(expression, names)
    if isinstance(result, xr.DataArray):
        return result.as_numpy()
    return xp.to_numpy(result)[()] if type(result) is xp.Array else result


@pytest.mark.parametrize("line", LINES.strip().splitlines())
def test_a_line_gives_what_it_gives_in_numpy(line):
    found, expected = run(line, xp, xp.special), run(line, numpy, scipy.special)
    assert type(found) is type(expected)
    assert repr(found) == repr(expected)


def test_only_asarray_and_array_strip_labels():
    series = pd.Series([1.0, 2], index=[1, 0])
    for strip in (xp.asarray, xp.array):
        assert type(strip(series)) is type(strip(numpy.ma.array([1, 2], mask=[0, 1]))) is xp.Array
    assert xp.to_numpy(xp.negative(series)).tolist() == [-1, -2]


def test_a_mask_is_never_ignored():
    with pytest.raises(TypeError, match="ignore the mask"):
        xp.fft.fftfreq(numpy.ma.array(2, mask=True), dtype="float32")


def test_host_data_are_refused_where_a_device_is_asked_for(device):
    with pytest.raises(TypeError, match="booleans or numbers"):
        xp.asarray(["a"], device=device)


@pytest.mark.parametrize("make", [pd.Series, lambda items: pd.DataFrame([{"m": x} for x in items]).m])
def test_a_column_of_scalars_says_that_it_holds_objects(make):
    means = [row.mean() for row in xp.arange(6.0).reshape(2, 3)]
    with pytest.warns(UserWarning, match=r"as objects.*float\(x\)") as caught:
        column = make(means)
    assert caught[0].filename == __file__
    assert column.astype(float).tolist() == [1, 4]


@pytest.mark.parametrize("call", [numpy.sort, xp.sort, numpy.cbrt, lambda a: numpy.add(a, 1, dtype="f4")])
def test_a_bug_of_ours_is_not_hidden_by_the_host(call, monkeypatch):
    def bug(*arguments, **options):
        return None + 1

    monkeypatch.setattr("clcore.array.sorting.record", bug)
    monkeypatch.setattr("clcore.array.core.hooks.slow_paths.resolve", bug)
    monkeypatch.setattr("clcore.array._ufunc_calls.as_operand", bug)
    with pytest.raises(TypeError, match="NoneType"):
        call(xp.asarray([2, 1], "uint16"))
