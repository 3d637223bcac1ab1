"""Windows, bits, fits, files and assertions, and what the namespace says about itself."""

import io

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from tests.array.comparing import INPUTS, agree, refuse


def test_windows():
    agree(
        """
        np.hanning(8), np.hamming(7), np.blackman(6), np.bartlett(5), np.kaiser(6, 14)
        np.hanning(1), np.hanning(0), np.bartlett(-2), np.i0(np.array([0, -0.5, 8, 30, 85, nan]))
        """,
        ulps=64,
    )


def test_bits():
    agree(
        """
        np.packbits(b), np.packbits(k, 1, "little"), np.packbits(e > 0)
        np.unpackbits(u8), np.unpackbits(u8[None], 0, -3, "little"), np.unpackbits(u8, count=60)
        """
    )
    refuse(
        """
        np.packbits(v)
        np.packbits(b, bitorder="middle")
        np.unpackbits(i)
        np.unpackbits(u8, count=-57)
        """
    )


def test_what_runs_on_the_host_is_counted_and_can_be_forbidden():
    x, y, w = (INPUTS[name].astype("float32") for name in "viw")
    for call in (
        lambda np: np.polyfit(np.array(x), np.array([y, x]).T, 2, w=abs(w)),
        lambda np: np.vectorize(otypes="f")(lambda a, b: a if a > b else 0)(np.array(x), b=0.2),
    ):
        before = cl.stats().host_copies
        found = call(xp)
        assert cl.stats().host_copies > before
        np.testing.assert_allclose(xp.to_numpy(found), call(np), atol=1e-3)
        with xp.forbid_host_copies(), pytest.raises(RuntimeError, match="would copy"):
            call(xp)


def test_archives_and_text_files_are_numpys():
    host = INPUTS["f"]
    with xp.forbid_host_copies():
        for name in ("savez", "savez_compressed"):
            getattr(xp, name)(file := io.BytesIO(), xp.asarray(host), row=xp.asarray(host)[1])
            file.seek(0)
            np.testing.assert_equal(dict(np.load(file)), {"arr_0": host, "row": host[1]})
        xp.savetxt(text := io.StringIO(), list(xp.asarray(host)), delimiter=",")
    found = xp.genfromtxt([*text.getvalue().split(), "1,,1,1,1"], delimiter=",")
    np.testing.assert_array_equal(xp.to_numpy(found), [*host, [1, np.nan, 1, 1, 1]])


@pytest.mark.parametrize("name", xp.testing.__all__)
def test_assertions_pass_and_fail(name):
    check, a = getattr(xp.testing, name), xp.asarray([1, 2])
    with xp.forbid_host_copies():
        check(a, [2, 3] if name == "assert_array_less" else [1, 2])
        with pytest.raises(AssertionError):
            check(a, xp.asarray([0, 5]))


def test_the_namespace_lists_only_public_names_and_explains_a_missing_one():
    assert set(dir(xp)) == set(xp.__all__)
    assert "operands" not in dir(xp)
    with pytest.raises(AttributeError, match=r"Use numpy\.polyder"):
        _ = xp.polyder
    with pytest.raises(TypeError, match="booleans or numbers"):
        xp.zeros(2, [("x", "i4")])
    assert xp.ndarray[tuple[int], np.float32].__origin__ is xp.Array
