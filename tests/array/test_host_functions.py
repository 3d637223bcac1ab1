"""Functions that NumPy runs on the host: fits, text, iterators and assertions."""

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from tests.array.comparing import INPUTS


def test_what_runs_on_the_host_is_counted_and_can_be_forbidden():
    x, y, w = (INPUTS[name].astype("float32") for name in "viw")
    for call in (
        lambda np: np.polyfit(np.array(x), np.array([y, x]).T, 2, w=abs(w)),
        lambda np: np.vectorize(otypes="f")(lambda a, b: a if a > b else 0)(np.array(x), b=0.2),
        lambda np: np.poly1d(np.polyder(np.array(x)).astype("float32"))(np.array(w)),
        lambda np: np.polyint(np.poly(np.roots(np.array([1, -3, 2], "float32")))),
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


@pytest.mark.parametrize(
    "name", sorted(set(xp.testing.__all__) - {"assert_approx_equal", "assert_array_compare"})
)
def test_assertions_pass_and_fail(name):
    check, a = getattr(xp.testing, name), xp.asarray([1.0, 2.0])
    with xp.forbid_host_copies():
        check(a, np.array([2, 3] if name == "assert_array_less" else [1, 2], a.dtype))
        with pytest.raises(AssertionError):
            check(a, xp.asarray([0.0, 5.0]))
