"""Generic code asks the table of quirks how a driver behaves, and never which driver it is."""

import re
from pathlib import Path

import clcore

PACKAGE = Path(clcore.__file__).parent
NAMES = re.compile(r"NVIDIA CUDA|Portable Computing Language|is_nvidia|is_pocl")


def test_only_the_table_of_quirks_knows_a_driver_by_its_name():
    sources = [path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".pyx", ".pxd")]
    found = [path for path in sources if NAMES.search(path.read_text("utf-8"))]
    assert found == [PACKAGE / "runtime/quirks/__init__.py"]
