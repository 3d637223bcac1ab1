"""Runs the checks in a child process, and replaces that process whenever a check fails, crashes or hangs."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from tqdm import tqdm

from clcore.check import report, worker
from clcore.check.comparing import Check
from clcore.check.worker import CHECKS, Outcome
from clcore.runtime.errors import NoDeviceError

# These would change which kernels run, or fill the report.
_IGNORED_SETTINGS = ("CLCORE_EAGER", "CLCORE_FORBID_HOST_COPIES", "CLCORE_DEBUG")
_GRACE_SECONDS = 10  # Beyond a check's limit, for the process to start, or to end itself.


class _Child:
    """A worker process. Its output and its disk cache, which starts empty, go in `folder`."""

    def __init__(self, folder: str, device: str, timeout: float) -> None:
        self.timeout = timeout
        settings = {name: value for name, value in os.environ.items() if name not in _IGNORED_SETTINGS}
        settings |= {"CLCORE_CACHE_DIR": folder, "PYTHONPATH": os.pathsep.join(sys.path), "PYTHONUTF8": "1"}
        settings["CLCORE_DEVICE_ONLY"] = "1"  # Small arrays must reach the kernels too.
        descriptor, name = tempfile.mkstemp(dir=folder)
        self.output, self.seen = Path(name), 0
        with open(descriptor, "wb") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", worker.__name__, device, str(timeout)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                env=settings,
            )
        # Windows cannot wait for a pipe with a time limit, so a thread reads it.
        self.answers: queue.Queue[bytes] = queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                if line.startswith(b'["') and line.endswith(b"]\n"):  # Python's start-up may print too.
                    self.answers.put(line)
        self.answers.put(b"")

    def run(self, check: Check, on_wait: Callable[[], object]) -> Outcome:
        assert self.process.stdin
        start, answer = time.monotonic(), None
        with contextlib.suppress(OSError):  # The process has died, which is reported below.
            self.process.stdin.write(b"%d\n" % CHECKS.index(check))
        while answer is None and time.monotonic() - start < self.timeout + _GRACE_SECONDS:
            try:
                answer = self.answers.get(timeout=0.25)  # On Windows, Ctrl-C is seen only between waits.
            except queue.Empty:
                on_wait()
        if answer:
            outcome = Outcome(*json.loads(answer))
        elif time.monotonic() - start >= self.timeout:
            outcome = Outcome("HANG", f"no answer in {self.timeout:g} s")
        else:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(_GRACE_SECONDS)
            outcome = Outcome("CRASH", f"the process ended with {_cause(self.process.returncode or 0)}")
        printed = self.output.read_bytes()[self.seen :]
        self.seen += len(printed)
        text = printed[-20_000:].decode(errors="replace").strip()
        return outcome._replace(details=f"{outcome.details}\nOutput:\n{text}") if text else outcome

    def close(self) -> None:
        assert self.process.stdin
        self.process.kill()
        self.process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):  # A process may be stuck in a kernel driver.
            self.process.wait(_GRACE_SECONDS)


def _cause(status: int) -> str:
    """An exit status in words. That of a crash on Windows is best known in hexadecimal."""
    names = {-each.value: each.name for each in signal.Signals}
    return names.get(status) or f"status {hex(status) if status > 255 else status}"


def _run_all(checks: list[Check], device: str, timeout: float, results: report.Results) -> None:
    child = None
    with (
        tempfile.TemporaryDirectory(prefix="clcore-check-", ignore_cleanup_errors=True) as folder,
        tqdm(total=len(checks), unit="check", leave=False, disable=None, smoothing=0) as bar,
    ):
        try:
            for family, members in itertools.groupby(checks, lambda check: check.family):
                bar.set_description(family)
                for check in members:
                    child = child or _Child(folder, device, timeout)
                    outcome = child.run(check, bar.refresh)
                    if outcome.status == "no device" and family == "device":
                        raise NoDeviceError(outcome.summary)
                    results[check] = outcome
                    if outcome.failed:  # A fault can damage the driver's state for the checks that follow.
                        child.close()
                        child = None
                    bar.update()
                bar.write(report.family_lines(family, results))
                sys.stdout.flush()
                if results[CHECKS[0]].failed:
                    return
        finally:
            if child:
                child.close()


def run(families: Sequence[str], device: str, timeout: float, path: Path) -> int:
    """Run these families of checks, or all, and write the report. Gives the command's exit status."""
    known = dict.fromkeys(check.family for check in CHECKS)
    if unknown := [name for name in families if name not in known]:
        raise ValueError(f"there is no family of checks called {unknown[0]!r}; there are {', '.join(known)}")
    if not 0 < timeout <= 86_400:
        raise ValueError(f"--timeout must be above 0 and at most 86400 seconds; got {timeout:g}")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise ValueError(f"cannot write the report to {path}; choose another file with --report")
    checks = [check for check in CHECKS if check.family in ("device", *(families or known))]
    results: report.Results = {}
    start, interrupted = time.monotonic(), False
    try:
        _run_all(checks, device, timeout, results)
    except KeyboardInterrupt:
        interrupted = True
    verdict = report.verdict(results, len(checks), time.monotonic() - start)
    verdict = f"Interrupted. {verdict}" if interrupted else verdict
    path.write_text(report.text(results, verdict), encoding="utf-8")
    print(f"\n{verdict}\nThe report is in {path}")
    return 130 if interrupted else int(any(outcome.failed for outcome in results.values()))
