"""The results as text: a few lines for the terminal, and a report to attach to a bug."""

from __future__ import annotations

import os
import platform
import re
import sys
import tempfile
from typing import TypeAlias

import ml_dtypes
import numpy as np

import clcore as cl
from clcore.check.comparing import Check
from clcore.check.worker import Outcome

Results: TypeAlias = dict[Check, Outcome]

# The folders of an absolute path. Within quotes they may hold spaces.
_FOLDERS = re.compile(
    r"""(?<=["'])(?:[A-Za-z]:|<path>)?[\\/][^"'\n]*[\\/]"""
    r"""|(?:(?<![\w.<>/\\*)\]])|(?<=-[IL]))(?:[A-Za-z]:|<path>)?[\\/]+(?:[^\s"':\\/]+[\\/]+)+"""
)


def _counts(outcomes: list[Outcome]) -> str:
    statuses = ["failed" if each.failed else each.status.replace("pass", "passed") for each in outcomes]
    counts = {word: statuses.count(word) for word in ("passed", "failed", "skipped")}
    return ", ".join(f"{count} {word}" for word, count in counts.items() if count)


def family_lines(family: str, results: Results) -> str:
    """A family's result, and under it each failure and measurement."""
    found = {check.name: outcome for check, outcome in results.items() if check.family == family}
    outcomes = list(found.values())
    statuses = {each.status for each in outcomes}
    status = "FAIL" if any(each.failed for each in outcomes) else "pass" if "pass" in statuses else "skipped"
    if family == "device":
        return f"{family:13}{outcomes[0].status:9}{outcomes[0].summary}"
    missing = ", ".join(dict.fromkeys(each.summary for each in outcomes if each.status == "skipped"))
    lines = [f"{family:13}{status:9}{_counts(outcomes)}{f' ({missing})' if missing else ''}"]
    for name, each in found.items():
        if each.failed:
            lines.append(f"{'':13}{each.status:9}{name}: {each.summary}")
        elif each.status == "pass" and each.summary:
            lines.append(f"{'':22}{name:11}{each.summary}")
    return "\n".join(lines)


def verdict(results: Results, total: int, seconds: float) -> str:
    parts = [_counts(list(results.values())), f"{total - len(results)} not run" * (total > len(results))]
    return f"{total} checks in {seconds:.0f} s: {', '.join(filter(None, parts))}."


def without_paths(text: str) -> str:
    """Cut each path to its file's name, or to its place in clcore. Folders often hold the user's name."""
    text = text.replace(cl.__path__[0] + os.sep, f"clcore{os.sep}")
    # These are matched as they are, since spaces and the last folder's name would escape the pattern.
    known = {os.path.expanduser("~"), os.path.abspath(""), tempfile.gettempdir(), sys.prefix, *sys.path}
    known = {each for each in known if os.path.isabs(each) and os.path.dirname(each) != each}
    for folder in sorted(known, key=len, reverse=True):
        pattern = r"[\\/]+".join(map(re.escape, re.split(r"[\\/]+", folder)))
        text = re.sub(rf"{pattern}(?![^\s\\/\"':,;)])", "<path>", text, flags=re.IGNORECASE)
    return _FOLDERS.sub("<path>/", text).replace("<path><path>", "<path>")


def text(results: Results, verdict: str) -> str:
    """The report. The details of failures come before the device's facts and the drivers' other output."""
    lines = [
        f"clcore {cl.__version__}, NumPy {np.__version__}, ml_dtypes {ml_dtypes.__version__}",
        f"{platform.python_implementation()} {platform.python_version()} on {platform.platform()}",
        verdict,
        "",
    ]
    for check, outcome in results.items():
        lines.append(f"{outcome.status:9}{check.family}: {check.name:37} {outcome.summary}".rstrip())
    for check, outcome in sorted(results.items(), key=lambda item: not item[1].failed):
        if outcome.details:
            lines += ["", f"== {check.family}: {check.name} ({outcome.status}) ==", outcome.details.strip()]
    return without_paths("\n".join(lines)) + "\n"
