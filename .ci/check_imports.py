"""Check the import contracts for Cython as well as Python, and forbid imports by string.

The import linter reads only Python. It is therefore run on a copy of the package in which each compiled
module is a Python file that holds the `import` and `cimport` statements of its .pyx and .pxd files.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
STATEMENT = re.compile(r"^ *(from clcore[\w.]* c?import (\([^)]*\)|.*)|c?import clcore.*)", re.MULTILINE)
CONTRACTS = ("pyproject.toml", ".ci/layers.toml")
BY_STRING = re.compile(r"\b(import_module|__import__|resolve_name)\b")
MAY_IMPORT_BY_STRING = {
    "clcore/__init__.py",  # It loads most of the package lazily.
    "clcore/_moved.py",  # This finder and the next one give a module a second name.
    "clcore/array/numpy_names.py",
    "clcore/array/testing.py",  # These two name only other libraries.
    "clcore/array/_protocols/deferral.py",
}


def main() -> int:
    by_string = []
    with tempfile.TemporaryDirectory() as folder:
        for path in sorted((ROOT / "clcore").rglob("*.p*")):
            if path.suffix not in (".py", ".pyx", ".pxd"):
                continue
            name, text = path.relative_to(ROOT), path.read_text("utf-8")
            if name.as_posix() not in MAY_IMPORT_BY_STRING and BY_STRING.search(text):
                by_string.append(name)
            if path.suffix != ".py":
                text = "".join(f"{found[1]}\n" for found in STATEMENT.finditer(text)).replace(
                    "cimport", "import"
                )
            copy = Path(folder, name).with_suffix(".py")
            copy.parent.mkdir(parents=True, exist_ok=True)
            with copy.open("a", encoding="utf-8") as file:
                file.write(text)
        linter = [Path(sys.executable).with_name("lint-imports"), "--no-logo", "--no-cache"]
        statuses = [subprocess.run([*linter, ROOT / each], cwd=folder).returncode for each in CONTRACTS]
    for name in by_string:
        print(f"{name} imports by string, which the import linter cannot see. Use an import statement.")
    return int(any(statuses) or bool(by_string))


if __name__ == "__main__":
    sys.exit(main())
