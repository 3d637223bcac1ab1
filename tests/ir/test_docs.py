"""docs/ops.md follows the op table. `python -m tests.ir.test_docs` rewrites its table."""

import math
from pathlib import Path

from clcore.ir.table import ATOMICS, ELEMENTWISE, STRUCTURAL

DOCS = Path(__file__).parents[2] / "docs"
HEADING = "| Op | Dtypes | Result | Error (ulp) |\n|---|---|---|---|\n"


def dtypes(kinds):
    names = {"b": "bool", "i": "integers", "f": "floats"}
    return "all" if len(kinds) == 4 else ", ".join(name for kind, name in names.items() if kind in kinds)


def table():
    rows = []
    for name, row in ELEMENTWISE.items():
        error = "unbounded" if math.isinf(row.ulps) else row.ulps or ""
        rows.append((f"{name}({', '.join('abc'[: len(row.operands)])})", dtypes(row.c), row.meaning, error))
    for name, (_, meaning) in STRUCTURAL.items():
        rows.append(
            (name, f"32 and 64-bit {dtypes(ATOMICS[name].kinds)}" if name in ATOMICS else "", meaning, "")
        )
    escaped = [(name, kinds, meaning.replace("*", r"\*"), error) for name, kinds, meaning, error in rows]
    return HEADING + "".join("| `{}` | {} | {} | {} |\n".format(*row) for row in escaped)


def page_with_table():
    page = (DOCS / "ops.md").read_text()
    return page[: page.index(HEADING)] + table()


def test_the_documented_table_is_the_op_table():
    assert (DOCS / "ops.md").read_text() == page_with_table(), __doc__


if __name__ == "__main__":
    (DOCS / "ops.md").write_text(page_with_table())
