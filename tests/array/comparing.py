"""Runs lines of NumPy code twice, with `np` as NumPy and as clcore.array, and compares what they give.

A line is an expression, perhaps after statements that end in "; ". Each line gets fresh copies of the inputs.
By default all lines of a table are evaluated together, since a program costs far more to build than a kernel
in it. conftest.py adds a thorough variant of each such test, which reads every result as soon as it is made.

On a device without float64, inputs and expected results are rounded to single precision. Lines that name
float64 or depend on an input's size in bytes cannot run there. Their test checks the rest, and then skips.
"""

import builtins
import re
import warnings

import ml_dtypes
import numpy as np
import pytest

import clcore as cl
import clcore.array as xp

_random = np.random.default_rng(0)
nan, inf = np.nan, np.inf

INPUTS = {
    "v": _random.normal(size=7),
    "w": _random.normal(size=7),
    "m": _random.normal(size=(4, 5)),
    "s": _random.normal(size=(4, 4)),
    "t": _random.normal(size=(3, 4, 5)),
    "f": _random.normal(size=(4, 5)).astype("float32"),
    "h": _random.normal(size=7).astype("float16"),
    "bf": _random.normal(size=7).astype(ml_dtypes.bfloat16),
    "z": _random.normal(size=7) + 1j * _random.normal(size=7),
    "i": np.array([3, 0, 2, 3, 1, 0, 3]),
    "k": _random.integers(-9, 10, (4, 5)),
    "i8": np.array([-128, -1, 0, 1, 7, 100, 127], "int8"),
    "u8": np.array([0, 1, 2, 100, 128, 200, 255], "uint8"),
    "b": np.array([True, False, True, True, False, False, True]),
    "odd": np.array([nan, inf, -inf, 0.0, -0.0, 1.5, -2.5]),
    "holes": np.array([[1.0, nan, 3.0, -2.0], [nan, nan, nan, nan], [4.0, 0.5, 6.0, 2.0]]),
    "e": np.zeros((3, 0)),
}

# This comes from the driver and not from clcore's summary, so that a bug there cannot relax a test.
HAS_FLOAT64 = "cl_khr_fp64" in cl.default_device().extensions
DEFAULT_FLOAT = "float64" if HAS_FLOAT64 else "float32"
REFUSAL = "has no double precision"
needs_float64 = pytest.mark.skipif(not HAS_FLOAT64, reason="it needs double precision")

one_by_one = False  # Whether each result is evaluated by itself, as in a user's program.
left_out = []  # The current test's lines that this device cannot run.

_SINGLES = {"float64": "float32", "complex128": "complex64"}
_NAMES_A_DOUBLE = re.compile(r"""float64|complex128|double|["'](f8|c16|d|D)["']""")
_COUNTS_BYTES = re.compile(r"strides|as_strided|\.view\([^)]|copy=False")


def narrowed(value):
    """A NumPy value in the precision that the device has."""
    if HAS_FLOAT64 or not isinstance(value, np.ndarray | np.generic) or value.dtype.name not in _SINGLES:
        return value
    with np.errstate(over="ignore"):
        return value.astype(_SINGLES[value.dtype.name])


class _Names(dict):
    def __init__(self, module, inputs):
        super().__init__(np=module, nan=nan, inf=inf)
        self.inputs = inputs

    def __missing__(self, name):
        if name not in self.inputs:
            return getattr(builtins, name)
        self[name] = self["np"].array(narrowed(self.inputs[name]))
        return self[name]


def _run(line, module, inputs):
    names = _Names(module, {**INPUTS, **inputs})
    statements, _, expression = line.rpartition("; ")
    with warnings.catch_warnings(), xp.forbid_host_copies():
        warnings.simplefilter("ignore")
        warnings.simplefilter("error", xp.PrecisionWarning)
        exec(statements, names, names)
        return eval(expression, names, names)


def _lines(table):
    lines = [line.strip() for line in (table.splitlines() if isinstance(table, str) else table)]
    assert any(lines)
    left_out.extend(line for line in lines if not HAS_FLOAT64 and _COUNTS_BYTES.search(line))
    return [line for line in lines if line and (HAS_FLOAT64 or not _COUNTS_BYTES.search(line))]


def _leaves(value):
    if isinstance(value, list | tuple):
        return [leaf for each in value for leaf in _leaves(each)]
    return [value]


def _compare(actual, expected, ulps):
    if isinstance(expected, list | tuple):
        assert isinstance(actual, list | tuple)
        for pair in zip(actual, expected, strict=True):
            _compare(*pair, ulps)
        return
    if not isinstance(expected, np.ndarray | np.generic):
        assert not isinstance(actual, xp.Array)
        assert actual == expected
        return
    assert isinstance(actual, xp.Array), f"got {type(actual).__name__}"
    actual = xp.to_numpy(actual)
    if narrowed(expected) is not expected:  # NumPy did not round its steps as the device did.
        expected, ulps = narrowed(expected), max(ulps, 2)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
        return
    eps = float(ml_dtypes.finfo(expected.dtype).eps)
    actual, expected = (np.asarray(x, np.result_type(x, np.float64)) for x in (actual, expected))
    np.testing.assert_allclose(actual, expected, rtol=ulps * eps, atol=ulps * eps)
    if not ulps:
        is_zero = expected.real == 0
        np.testing.assert_array_equal(np.signbit(actual.real) & is_zero, np.signbit(expected.real) & is_zero)


def _failures(lines, ulps, inputs):
    cases = []
    for line in lines:
        expected = _run(line, np, inputs)
        try:
            cases.append((line, _run(line, xp, inputs), expected))
        except Exception as error:
            if not HAS_FLOAT64 and _NAMES_A_DOUBLE.search(line) and REFUSAL in str(error):
                left_out.append(line)
            else:
                yield f"{line}\n    {error!r}"
    if not one_by_one:
        xp.evaluate(*[x for _, actual, _ in cases for x in _leaves(actual) if isinstance(x, xp.Array)])
    for line, actual, expected in cases:
        try:
            _compare(actual, expected, ulps)
        except (AssertionError, ValueError) as error:
            yield f"{line}\n    {error}"


def launches(work):
    before = cl.stats().launches
    work()
    return cl.stats().launches - before


def numpy_before(version):
    return np.lib.NumpyVersion(np.__version__) < version


def agree(table, ulps=0, **inputs):
    """Every line gives NumPy's dtypes, shapes and values: exactly, or to ulps * eps * (1 + abs(value))."""
    lines = _lines(table)
    batches = [[line] for line in lines] if one_by_one else [lines]
    failures = [failure for batch in batches for failure in _failures(batch, ulps, inputs)]
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)


def refuse(table, **inputs):
    """Every line raises under NumPy, and here raises the same type of error, with nothing forced."""
    failures = []
    for line in _lines(table):
        errors = []
        for module in (np, xp):
            try:
                _run(line, module, inputs)
                errors.append(None)
            except Exception as error:
                errors.append(error)
        expected, actual = errors
        kinds = (np.exceptions.AxisError, IndexError, OverflowError, ValueError, TypeError, ZeroDivisionError)
        kind = next((kind for kind in kinds if isinstance(expected, kind)), ())
        if not isinstance(actual, kind):
            failures.append(f"{line}\n    NumPy: {expected!r}\n    clcore: {actual!r}")
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)
