"""Runs a function twice, compiled on device arrays and by Python on NumPy's, and compares what they do."""

import linecache
import textwrap
import warnings

import ml_dtypes
import numpy as np

import clcore as cl
import clcore.array as xp
from tests.array.comparing import narrowed


def defined(source, **names):
    """The namespace of some source, whose lines Python can find again, as in a notebook."""
    source, file = textwrap.dedent(source), f"<cell {abs(hash(source)):x}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), names)
    return names


def converted(value, convert):
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(converted(each, convert) for each in value)
    return convert(narrowed(value)) if isinstance(value, np.ndarray) else narrowed(value)


def assert_same(actual, expected, ulps=0):
    """The same types and values: exactly, or to ulps * eps * (1 + abs(value))."""
    if isinstance(expected, tuple | list):
        assert type(actual) is type(expected)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, ulps)
        return
    if not isinstance(expected, np.ndarray | np.generic):
        assert type(actual) is type(expected)
        if not isinstance(expected, float | complex):
            assert actual == expected
            return
    actual, expected = narrowed(np.array(actual)), np.asarray(expected)
    if narrowed(expected) is not expected:
        expected, ulps = narrowed(expected), max(ulps, 16)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
    else:
        tolerance = ulps * float(ml_dtypes.finfo(expected.dtype).eps)
        actual, expected = (x.astype(np.result_type(x, np.float64)) for x in (actual, expected))
        np.testing.assert_allclose(actual, expected, tolerance, tolerance)


def in_python(function, arguments):
    given = converted(arguments, np.copy)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*given), given


def agree(function, *arguments, ulps=0, jitted=None):
    """The result and the arguments afterwards are Python's, and a kernel has run."""
    jitted, given = jitted or cl.jit(function), converted(arguments, xp.array)
    found = jitted(*given)
    assert "kernel void" in jitted.source
    assert_same((found, given), in_python(function, arguments), ulps)
