"""Programs written against a release still run, and what they stored still opens. See record.py."""

import json
import pickle
from pathlib import Path
from pkgutil import resolve_name
from zipfile import ZipFile

import numpy as np
import pytest

import clcore.array as xp
from tests.releases.record import draws_of, parameters_of
from tests.test_docs import PAGES, script_of

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/names.json"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def stored(release, kind):
    with ZipFile(release / "stored.zip") as archive:
        names = [name for name in archive.namelist() if name.startswith(f"{kind}/")]
        assert names
        return {name.removeprefix(f"{kind}/"): archive.read(name) for name in names}


def ways_to_call(parameters):
    """The names that go by position, in order; those that go by keyword; and those that must be given."""
    words = parameters.split(", ") if parameters else []
    star = next((place for place, word in enumerate(words) if word.startswith("*")), len(words))
    named = words[words.index("/") + 1 :] if "/" in words else words
    positional = [word for word in words[:star] if word != "/"]
    keywords = {word.rstrip("=") for word in named if word[0] != "*"}
    needed = [word for word in words if word[-1] not in "=/" and word[0] != "*"]
    required = {positional.index(word) if word in positional else word for word in needed}
    return [word.rstrip("=") for word in positional], keywords, required


def accepts_every_call(new, old):
    positions, keywords, required = ways_to_call(new)
    old_positions, old_keywords, old_required = ways_to_call(old)
    if any(word[:1] == "*" and word != "*" for word in old.split(", ")):  # It passed its arguments on.
        return old_keywords - {"self"} <= keywords
    in_place = all(name == old_name or old_name not in old_keywords
                   for name, old_name in zip(positions, old_positions, strict=False))  # fmt: skip
    needed = {
        positions[each] if isinstance(each, int) and each >= len(old_positions) else each for each in required
    }
    return (
        in_place
        and len(positions) >= len(old_positions)
        and old_keywords <= keywords
        and needed <= old_required
    )


@pytest.mark.parametrize(
    ("new", "accepted"),
    [
        ("x, /, axis=, out=, *, keep=", True),
        ("a, axis=, keep=, more=", True),
        ("x, /, dim=, *, keep=", False),
        ("x, /, out=, axis=, *, keep=", False),
        ("x, /, *, axis=, keep=", False),
        ("x, /, axis, *, keep=", False),
        ("x, /, axis=", False),
        ("x, /, axis=, *, keep=, more", False),
    ],
)
def test_a_change_that_breaks_a_call_is_noticed(new, accepted):
    assert accepts_every_call(new, "x, /, axis=, *, keep=") == accepted


@each_release
def test_every_name_and_parameter_is_still_there(release):
    broken = {}
    for name, old in json.loads((release / "names.json").read_text("utf-8")).items():
        module, _, attribute = name.partition(":")
        assert attribute.split(".")[0] in resolve_name(module).__all__, name
        new = parameters_of(resolve_name(name))
        if old is not None and (new is None or not accepts_every_call(new, old)):
            broken[name] = old, new
    assert not broken


@each_release
def test_pickled_arrays_open(release, device):
    for name, data in stored(release, "arrays").items():
        dtype = name.split()[0]
        if "float64" in device.summary.dtypes or dtype not in ("float64", "complex128"):
            found = pickle.loads(data)
            assert type(found) is xp.Array
            np.testing.assert_array_equal(
                xp.to_numpy(found), np.arange(6).reshape(2, 3).astype(dtype), strict=True
            )


@each_release
def test_pickled_generators_go_on_where_they_stopped(release):
    for name, data in stored(release, "generators").items():
        generator = pickle.loads(data)
        assert f"{type(generator).__name__} {draws_of(generator)}" == name


@each_release
def test_pickled_functions_open(release):
    for name, data in stored(release, "functions").items():
        found, present = pickle.loads(data), resolve_name(name)
        if isinstance(
            getattr(present, "__self__", None), xp.random.RandomState
        ):  # It has its own copy of that.
            assert found.__func__ is present.__func__, name
        elif name.startswith("clcore.array:add."):
            assert (found.func.__name__, *found.args) == (name.rpartition(".")[2], xp.add), name
        else:
            assert found in (present, getattr(present, "__wrapped__", present)), name


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(script.decode(), id=f"{release.name} {page}")
        for release in RELEASES
        for page, script in stored(release, "pages").items()
        # tests/test_docs.py runs those that are still in the manual as they were.
        if script.decode().split() not in [script_of(text).split() for text in PAGES.values()]
    ],
)
def test_the_python_of_the_released_manual_runs(script, run_python, tmp_path):
    run_python(f"import os; os.chdir({str(tmp_path)!r}); exec({script!r})", CLCORE_DEVICE_ONLY=None)
