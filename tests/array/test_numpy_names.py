"""Every public name of NumPy is here: on the device, wrapped for the host, or as NumPy's own object."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from clcore.array import host_functions
from tests.array.comparing import numpy_before

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

PAGE = (Path(__file__).parents[2] / "docs/array-api.md").read_text("utf-8")
THEIRS = {name for name in np.__all__ if not name.startswith("_")}


def listed_under(heading):
    section = PAGE.partition(f"# {heading}\n")[2].partition("\n#")[0]
    rows = [line for line in section.splitlines() if line.startswith("|")]
    return set(re.findall(r"`(\w+)`", " ".join(rows)))


def numpys_own():
    return {name for name in THEIRS if getattr(xp, name) is getattr(np, name)}


@pytest.mark.parametrize(
    "path", ["", "linalg", "lib", "lib.stride_tricks", "lib.array_utils", "emath", "testing"]
)
def test_no_name_of_numpy_is_missing(path):
    ours, theirs = xp, np
    for part in filter(None, path.split(".")):
        ours, theirs = getattr(ours, part), getattr(theirs, part)
    names = getattr(theirs, "__all__", None) or [name for name in dir(theirs) if not name.startswith("_")]
    assert [name for name in names if not hasattr(ours, name)] == []


def test_a_star_import_gives_them_all():
    exec("from clcore.array import *", names := {})
    assert names.keys() >= THEIRS
    assert (names["sum"], names["ma"], names["dtypes"]) == (xp.sum, np.ma, np.dtypes)


def test_the_manual_lists_the_names_that_work_on_the_host():
    assert listed_under("Functions on the host") == set(host_functions.__all__)
    # Scalar types are listed by kind, and other releases of NumPy have a few names more or fewer.
    own = {name for name in numpys_own() if getattr(np, name) not in tuple(np.sctypeDict.values())}
    if not numpy_before("2.4.0"):
        assert own <= listed_under("NumPy's own names")
    assert listed_under("NumPy's own names") & THEIRS <= numpys_own()


def test_a_function_that_numpy_dispatches_is_never_numpys_own():
    """NumPy would send the call to our function of that name, and so to itself."""
    dispatching = type(np.sum), np.ufunc
    assert [name for name in numpys_own() if isinstance(getattr(np, name), dispatching)] == []


def test_host_functions_take_and_give_device_arrays():
    a, host = xp.asarray([1, -3, 2], "float32"), np.array([1, -3, 2], "float32")
    for module in (xp, np):
        for name in ("polyadd", "polysub", "polymul"):
            copies = cl.stats().host_copies
            found = getattr(module, name)(a, a)
            assert cl.stats().host_copies == copies + 1
            np.testing.assert_array_equal(xp.to_numpy(found), getattr(np, name)(host, host))
        assert module.array_str(a) == np.array_str(host)
    assert xp.busday_count(["2024-01-01"], "2024-01-08").tolist() == [5]
    assert xp.isnat(xp.datetime64("NaT"))
    assert inspect.signature(xp.polyfit) == inspect.signature(np.polyfit)


def test_numpys_packages_load_when_they_are_first_used():
    script = """
import sys
import clcore.array as xp
assert not {"numpy.ma", "numpy.polynomial", "numpy.testing", "numpy.f2py", "numpy.char"} & sys.modules.keys()
from clcore.array.polynomial.chebyshev import Chebyshev
from clcore.array.typing import NDArray
import clcore.array.ma as ma
import numpy
assert Chebyshev is numpy.polynomial.Chebyshev is xp.polynomial.Chebyshev
assert ma is numpy.ma and ma.__spec__.name == "numpy.ma" and NDArray is numpy.typing.NDArray
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_types_of_ufuncs_and_flat_iterators_are_ours():
    assert isinstance(xp.add, xp.ufunc)
    assert isinstance(xp.zeros(2).flat, xp.flatiter)


def test_each_ufunc_has_a_docstring_of_its_own():
    ufuncs = {getattr(xp, name) for name in xp.ufuncs.__all__}
    assert all(each.__doc__.startswith(f"{each.__name__}(") for each in ufuncs)
    assert len({each.__doc__.splitlines()[-1] for each in ufuncs}) == len(ufuncs)
