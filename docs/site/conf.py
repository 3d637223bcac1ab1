"""Sphinx's settings for the manual, which `make docs` builds. docs/index.md has the table of contents."""

import re
import sys
from pathlib import Path

import clcore

DOCS = Path(__file__).parents[1]
sys.path.insert(0, str(DOCS / "site"))

project = html_title = "clcore"
release = clcore.__version__
extensions = ["myst_parser"]
exclude_patterns = ["site"]
myst_heading_anchors = 3  # A link to a heading is spelled as on GitHub.
highlight_language = "none"
smartquotes = False
add_module_names = False
toc_object_entries_show_parents = "hide"
add_function_parentheses = False
html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["style.css"]
html_show_copyright = html_copy_source = False


def write_reference(app):
    import reference

    folder = DOCS / "reference"
    folder.mkdir(exist_ok=True)
    for old in folder.iterdir():
        old.unlink()
    for page in reference.PAGES:
        (folder / f"{page}.md").write_text(reference.markdown_of(page), "utf-8")


def start_with_the_readme(app, name, source):
    if name == "index":
        app.env.note_dependency(DOCS.parent / "README.md")
        readme = (DOCS.parent / "README.md").read_text("utf-8")
        source[0] = re.sub(r"\]\((?!\w+:)", "](../", readme).replace("](../docs/", "](") + "\n" + source[0]


def setup(app):
    app.connect("builder-inited", write_reference)
    app.connect("source-read", start_with_the_readme)
