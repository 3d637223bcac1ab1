"""The keyword arguments and attributes that NumPy's ufuncs have."""

import inspect

import numpy as np

import clcore.array as xp
from tests.array.comparing import agree, refuse


def test_arguments():
    agree(
        """
        np.add(i, 1, out=(i,)), np.add(k, 1, out=(None,)), np.add(1, 1, out=...), np.add(k, 1, order="F")
        np.add(i8, i8, signature="hh->h"), np.add(i8, 1, signature=(None, None, "f4"))
        np.sqrt(u8[:2], signature="f->f"), np.less(i8, 2, signature=("i2", "i2", None))
        np.add(i, 1, out=i, where=[1, 0, 0, 1, 1, 0, 0]); i
        np.multiply(f, 2, out=m, where=b[:5]); m
        np.add.accumulate(i, axis=None), np.add.accumulate(k, axis=(1,))
        """
    )


def test_bad_arguments():
    refuse(
        """
        np.add(i, 1, out=(i, i))
        np.add(i, 1, out=[1])
        np.add(i, 1, order="X")
        np.add(i, 1, axis=0)
        np.add(i, 1, signature="f")
        np.add(i, 1, signature="ff->f", dtype="f4")
        np.add(v, 1, signature="ii->i")
        np.add(i, 1, out=i, where=i)
        np.add(i, 1, out=i, where=b[None])
        np.add.accumulate(k, axis=None)
        """
    )


def test_attributes():
    for name in ("add", "sqrt", "arctan2"):
        for attribute in ("identity", "nargs", "nin", "nout", "ntypes", "signature", "types"):
            assert getattr(getattr(xp, name), attribute) == getattr(getattr(np, name), attribute)
    assert xp.add.resolve_dtypes((np.dtype("int8"), int, None)) == (np.dtype("int8"),) * 3
    assert {"order", "signature", "subok"} <= inspect.signature(xp.add).parameters.keys()


def test_a_reduction_that_only_numpy_has_goes_to_numpy():
    x = xp.arange(4)
    assert np.subtract.reduce(x, where=x > 1, initial=9) == 4
