"""docs/scipy.md lists all of clcore.scipy. `python -m tests.scipy.test_docs` rewrites its table."""

import inspect
from importlib import import_module
from pathlib import Path

import pytest

import clcore.scipy

PAGE = Path(__file__).parents[2] / "docs" / "scipy.md"
HEADING = "| Module | Functions and classes |\n|---|---|\n"


def modules(package=clcore.scipy):
    for name in package.__all__:
        if inspect.ismodule(module := getattr(package, name)):
            yield module
            yield from modules(module)


def names_in(module):
    return sorted((name for name in module.__all__ if callable(getattr(module, name))), key=str.lower)


def page_with_table():
    page = PAGE.read_text("utf-8")
    rows = [
        f"| `{module.__name__.removeprefix('clcore.scipy.')}` | `{'`, `'.join(names_in(module))}` |\n"
        for module in modules()
    ]
    return page[: page.index(HEADING)] + HEADING + "".join(rows)


def test_the_table_is_current():
    assert PAGE.read_text("utf-8") == page_with_table(), __doc__


@pytest.mark.parametrize("module", list(modules()), ids=lambda module: module.__name__)
def test_every_name_is_scipys_and_a_missing_one_says_so(module):
    theirs = import_module(module.__name__.removeprefix("clcore."))
    assert [name for name in module.__all__ if not hasattr(theirs, name)] == []
    with pytest.raises(AttributeError, match=f"{module.__name__} does not provide 'absent'"):
        _ = module.absent


def test_it_needs_no_scipy_and_the_arrays_do_not_load_it(run_python):
    run_python("""
        import sys, clcore.array
        assert "clcore.scipy" not in sys.modules
        from clcore.scipy import *
        assert "scipy" not in sys.modules and sparse.linalg.cg
    """)


if __name__ == "__main__":
    PAGE.write_text(page_with_table(), "utf-8")
