"""Every public function, method, class and ufunc has its own docstring and a real signature."""

import re
from collections import defaultdict
from importlib import import_module

import pytest

from docs.site import reference
from tests.releases.record import PUBLIC_MODULES

each_page = pytest.mark.parametrize("page", reference.PAGES)


def callables_of(page):
    """Each function, class and method on a page, by its name there."""
    entries = [entry for section in reference.sections_of(page).values() for entry in section]
    found = {entry.name: entry.value for entry in entries}
    found |= {f"{entry.name}.{each.name}": each.value for entry in entries for each in entry.members}
    assert found
    return {name: value for name, value in found.items() if callable(value)}


@each_page
def test_everything_has_a_docstring_of_its_own(page):
    names = defaultdict(set)
    for name, value in callables_of(page).items():
        if not name.endswith(".__call__"):  # Its class describes it.
            names[reference.docstring_of(value)].add(getattr(value, "__name__", name))
    assert not names[""]
    # Classes may share a method, and xp.random's functions are methods.
    assert not [each for each in names.values() if len({name.split(".")[-1] for name in each}) > 1]


@each_page
def test_everything_has_a_real_signature(page):
    """`*arrays` is real. A bare `*args` is not, unless NumPy's function of that name has it too."""
    vague = []
    for name, value in callables_of(page).items():
        parameters = reference.parameters_of(value)
        is_vague = (
            not isinstance(value, type)
            if parameters is None
            else re.match(r"\*(args|arguments|operands)\b|\*\*", parameters)
        )
        if is_vague and name not in ("einsum", "einsum_path", "ix_"):
            vague.append(f"{name}({parameters})")
    assert not vague


@pytest.mark.parametrize("module_name", PUBLIC_MODULES)
def test_every_public_name_of_ours_is_on_a_page(module_name):
    module = import_module(module_name)
    ours = {
        name
        for name in module.__all__
        if callable(value := vars(module).get(name)) and reference.is_ours(value)
    }
    listed = {
        name
        for page, (_, modules, _) in reference.PAGES.items()
        if module_name in modules
        for section in reference.sections_of(page).values()
        for entry in section
        for name in (entry.name, *entry.aliases)
    }
    assert ours <= listed


def test_an_entry_shows_its_signature_its_docstring_and_its_other_names():
    page = reference.markdown_of("ufuncs")
    assert "{py:function} power(x1, x2, /, out=None, *, " in page
    assert "\nx1 \\*\\* x2. An integer" in page
    assert "{py:method} sum(axis=None, " in reference.markdown_of("ndarray")
    assert "\nAlso named: `pow`.\n" in page
    assert " Queue(context, device=None, *, profiling=False, out_of_order=False)\n" in reference.markdown_of(
        "opencl"
    )
