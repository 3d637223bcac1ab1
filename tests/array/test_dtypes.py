"""Dtypes, conversions between them, and what the namespace says of itself."""

import numpy as np
import pytest

import clcore.array as xp
from tests.array.comparing import DEFAULT_FLOAT, agree, refuse


def test_names_work_as_numpys_do():
    agree(
        """
        f.dtype == np.float32, f.dtype == "float32", float(np.float32(1.5)), np.dtype("i4") == np.int32
        np.result_type(i8, u8), np.result_type(f, 1.0)
        np.result_type("i2", np.float16), np.promote_types("u8", "i1")
        np.can_cast(i8, "int16"), np.can_cast(float, "f4")
        np.can_cast(float, "f4", "same_kind"), np.issubdtype(f.dtype, np.floating)
        np.isdtype(f.dtype, "real floating"), np.isdtype(np.uint8, ("bool", "signed integer"))
        np.isdtype(b.dtype, np.bool)
        float(np.finfo("f4").eps), float(np.finfo(z.dtype).max)
        np.finfo(np.float16).bits, np.iinfo(np.int8).min
        """
    )


def test_conversions():
    agree(
        """
        v.astype("float32"), (v * 9).astype(int), i8.astype(np.uint8)
        odd.astype(bool), z.astype(float), np.astype(b, "f2")
        """
    )


def test_bad_arguments():
    refuse(
        """
        v.astype(int, casting="safe")
        v.astype("nonsense")
        np.finfo(int)
        np.iinfo(float)
        np.isdtype(f.dtype, "text")
        np.isdtype("f4", "numeric")
        np.result_type()
        """
    )


def test_bfloat16_is_a_float():
    assert xp.isdtype(xp.bfloat16, "real floating")
    assert xp.finfo(xp.bfloat16).eps == 2**-7


def test_dropping_imaginary_parts_warns():
    with pytest.warns(np.exceptions.ComplexWarning):
        xp.asarray([1j]).astype(DEFAULT_FLOAT)


def test_inspection(device):
    info = xp.__array_namespace_info__()
    assert info.default_device() == device == xp.zeros(1).device
    assert device in info.devices()
    assert list(info.dtypes(kind="real floating")) == sorted({"float32", DEFAULT_FLOAT})
    assert info.default_dtypes()["real floating"] == xp.zeros(1).dtype
    rank = info.capabilities()["max dimensions"]
    assert xp.zeros((1,) * rank).ndim == rank
    with pytest.raises(ValueError, match="axes"):
        xp.zeros((1,) * (rank + 1))
