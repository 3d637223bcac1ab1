"""Runs a module of the tests in the Oclgrind simulator, which finds data races and bad accesses."""

import os
import subprocess
import sys
from pathlib import Path


def findings(folder, module, *arguments, may_fail=False):
    """Return Oclgrind's log, since it exits with 0 whatever it finds. The module prints its device's name."""
    log = folder / "oclgrind.log"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("CLCORE_")}
    environment |= {"CLCORE_CACHE_DIR": str(folder), "CLCORE_DEVICE": "Oclgrind", "CLCORE_DEVICE_ONLY": "1"}
    # Unoptimized, every access in the source is made. Oclgrind also miscomputes some optimized vector code.
    options = ["--data-races", "--uniform-writes", "--build-options", "-cl-opt-disable", "--log", log]
    command = ["oclgrind", *options, sys.executable, "-m", module, *arguments]
    result = subprocess.run(
        command, cwd=Path(__file__).parents[1], env=environment, capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0 or may_fail, result.stderr
    assert "Oclgrind" in result.stdout
    return log.read_text()
