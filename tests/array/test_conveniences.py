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
        lambda np: np.poly1d(np.polyder(np.array(x)).astype("float32"))(np.array(w)),
        lambda np: np.polyint(np.poly(np.roots(np.array([1, -3, 2], "float32")))),
        lambda np: np.add.reduceat(np.array(x), [0, 4, 2]),
        lambda np: np.array([sum(at) * value for at, value in np.ndenumerate(np.array(x))]),
    ):
        before = cl.stats().host_copies
        found = call(xp)
        assert cl.stats().host_copies > before
        np.testing.assert_allclose(xp.to_numpy(found), call(np), atol=1e-3)
        with xp.forbid_host_copies(), pytest.raises(RuntimeError, match="would copy"):
            call(xp)


def test_text_and_iterators_are_numpys():
    a = xp.asarray(host := INPUTS["i"])
    assert xp.array2string(a, separator=";") == np.array2string(a, separator=";") == "[3;0;2;3;1;0;3]"
    assert (xp.binary_repr(a[0], 4), xp.base_repr(a[0], 3)) == ("0011", "10")
    assert list(xp.nditer(a)) == host.tolist()
    with pytest.raises(TypeError, match="cannot write"):
        xp.nditer(a, op_flags=["readwrite"])


def test_bare_bytes_are_never_in_an_unexpected_order(tmp_path):
    a = xp.asarray(host := INPUTS["u8"][:6])
    a.tofile(tmp_path / "bare")
    assert (tmp_path / "bare").read_bytes() == bytes(a) == bytes(host)
    assert xp.fromfile(tmp_path / "bare", ">u2").tolist() == host.view(">u2").tolist()
    for method in (a.view, a.astype):
        with pytest.raises(TypeError, match="byte order"):
            method(np.dtype("uint16").newbyteorder())


def test_windows_on_memory_are_read_only():
    a, windows = xp.arange(4), xp.lib.stride_tricks.sliding_window_view
    assert not windows(a, 2, writeable=False).flags.writeable
    with pytest.raises(ValueError, match="cannot be writeable"):
        windows(a, 2, writeable=True)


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


@pytest.mark.parametrize(
    "name", sorted(set(xp.testing.__all__) - {"assert_approx_equal", "assert_array_compare"})
)
def test_assertions_pass_and_fail(name):
    check, a = getattr(xp.testing, name), xp.asarray([1.0, 2.0])
    with xp.forbid_host_copies():
        check(a, np.array([2, 3] if name == "assert_array_less" else [1, 2], a.dtype))
        with pytest.raises(AssertionError):
            check(a, xp.asarray([0.0, 5.0]))


def test_the_namespace_lists_only_public_names():
    assert set(dir(xp)) == set(xp.__all__)
    assert "operands" not in dir(xp)
    with pytest.raises(AttributeError, match="has no attribute 'polysum'"):
        _ = xp.polysum
    with pytest.raises(TypeError, match="booleans or numbers"):
        xp.zeros(2, [("x", "i4")], device=xp.get_queue())
    assert xp.ndarray[tuple[int], np.float32].__origin__ is xp.Array
