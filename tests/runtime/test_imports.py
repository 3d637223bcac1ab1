"""The runtime's own structure, in Cython files too, which the import linter cannot read."""

import graphlib
import re
from pathlib import Path

import clcore

ROOT = Path(clcore.__file__).parents[1]
FILES = [path for path in (ROOT / "clcore/runtime").rglob("*") if path.suffix in (".py", ".pyx", ".pxd")]


def module_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def test_no_import_makes_a_cycle_even_within_a_function():
    graph = {module_of(path): set() for path in FILES}
    for path in FILES:
        text = re.sub(r"if TYPE_CHECKING:\n(?: +.*\n|\n)+", "", path.read_text())
        assert not re.search(r"import_module|__import__|^ *import clcore", text, re.MULTILINE), path
        for package, names in re.findall(r"^ *from (clcore\S*) c?import (\([^)]*\)|.*)", text, re.MULTILINE):
            for name in re.findall(r"\w+", names.partition("#")[0]):
                imported = f"{package}.{name}" if f"{package}.{name}" in graph else package
                assert imported in graph, f"{path} imports {imported}, which is outside the runtime"
                graph[module_of(path)].add(imported)
    graphlib.TopologicalSorter(graph).prepare()


def test_only_the_table_of_quirks_knows_a_driver_by_its_name():
    names = re.compile(r"NVIDIA CUDA|Portable Computing Language|is_nvidia|is_pocl")
    files = [*FILES, *(ROOT / "clcore/compiler").glob("*.py")]
    assert [module_of(path) for path in files if names.search(path.read_text())] == ["clcore.runtime.quirks"]
