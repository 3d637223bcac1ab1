"""The README and the pages under docs/: their Python runs, and their links lead somewhere."""

import re
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
}
INTERNALS = [
    f"docs/{name}.md" for name in re.findall(r"\w+", PAGES["docs/index.md"].partition("Internals")[2])
]
SOURCES = [
    f"/{path.relative_to(ROOT).as_posix()}"
    for folder in ("clcore", "docs", "include", "tests")
    for path in (ROOT / folder).rglob("*.*")
    if path.suffix in (".py", ".pyx", ".h", ".json")
]
FENCE = re.compile(r"^ *```(?P<language>\w*)[^\n]*\n(?P<code>.*?)^ *```", re.MULTILINE | re.DOTALL)


def script_of(text):
    """A page's Python blocks, each line where it is on the page, so that a traceback points there."""
    lines = []
    for block in FENCE.finditer(text):
        if block["language"] == "python":
            lines += [""] * (text.count("\n", 0, block.start("code")) - len(lines))
            lines += textwrap.dedent(block["code"]).splitlines()
    return "\n".join(lines)


def anchors_of(text):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_block_is_found_on_its_own_line():
    page = "# Title\n```python\na = 1\n```\n```sh\nls\n```\n- Item:\n  ```python\n  b = a\n  ```\n"
    assert dict(enumerate(script_of(page).split("\n"), 1)) == {
        **dict.fromkeys(range(1, 10), ""),
        3: "a = 1",
        10: "b = a",
    }


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if "```python" in text])
def test_the_python_of_a_page_runs(page, run_python, tmp_path):
    script = script_of(PAGES[page])
    assert script.strip()
    run_python(f"""
        import linecache, os
        os.chdir({str(tmp_path)!r})
        script, page = {script!r}, {str(ROOT / page)!r}
        linecache.cache[page] = len(script), None, script.splitlines(True), page  # The decorators read it.
        exec(compile(script, page, "exec"))
    """)


@pytest.mark.parametrize("page", INTERNALS)
def test_the_source_files_that_a_page_names_exist(page):
    """A name may leave out its first folders. One page names a file for the reader to add."""
    names = re.findall(r"`([\w./]+(?:\.pyx?|/))`", FENCE.sub("", PAGES[page]))
    assert names
    missing = [name for name in names if not any(f"/{name}" in path for path in SOURCES)]
    assert missing == (["clcore/schedule/kernels/decay.py"] if page == "docs/extending.md" else [])


def test_the_readme_lists_every_page():
    assert [page for page in PAGES if f"]({page})" not in PAGES["README.md"]] == [
        "README.md",
        "docs/index.md",
    ]


@pytest.mark.parametrize("page", PAGES)
def test_the_links_of_a_page_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "code", FENCE.sub("", PAGES[page]))
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target.read_text("utf-8")), link
