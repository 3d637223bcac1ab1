"""The child process, which alone loads the driver.

It reads a check's number from each line of its input, and answers with an Outcome as a line of JSON.
"""

from __future__ import annotations

import faulthandler
import json
import logging
import os
import sys
import traceback
from typing import Literal, NamedTuple

import clcore as cl
import clcore.array as xp
from clcore.array.core.engine import all_engines, engine_for
from clcore.check import binding, compiled, kernels, speeds
from clcore.check.comparing import Check, Skipped
from clcore.runtime.device_selection import choose_device
from clcore.runtime.info import all_info

# These tell one machine from another, are objects, or repeat a list.
_UNLISTED = ("uuid", "luid", "pci_bus_info", "platform", "parent_device", "with_version")


class Outcome(NamedTuple):
    status: Literal["pass", "skipped", "FAIL", "CRASH", "HANG", "no device"]
    summary: str = ""  # A speed, the feature that is missing, or what went wrong.
    details: str = ""

    @property
    def failed(self) -> bool:
        return self.status not in ("pass", "skipped")


def _describe(queue: cl.Queue) -> str:
    """The device's name on one line, and then its facts."""
    device = queue.device
    lines = [f"{device._full_name} ({device.platform.name}, driver {device.driver_version})"]
    for label, handle in (("platform", device.platform), ("device", device)):
        facts = all_info(handle).items()
        lines += [f"{label}.{name}: {value!r}" for name, value in facts if not name.endswith(_UNLISTED)]
    return "\n".join([*lines, repr(engine_for().planner.machine), repr(engine_for().planner.target)])


CHECKS = [
    Check("device", "open", _describe),
    *binding.CHECKS,
    *kernels.CHECKS,
    *compiled.CHECKS,
    *speeds.CHECKS,
]


def _kernels() -> dict[object, cl.Kernel]:
    return {spec: kernel for engine in all_engines() for spec, kernel in engine.planner.kernels.items()}


def _attempt(check: Check, device: str) -> Outcome:
    earlier = _kernels()
    try:
        xp.set_default_device(choose_device(device) if device else cl.default_device())
        text = check.run(xp.get_queue())
        xp.synchronize()
    except Skipped as feature:
        return Outcome("skipped", f"no {feature}")
    except cl.NoDeviceError as error:
        return Outcome("no device", str(error))
    except Exception as error:
        details = [traceback.format_exc()]
        if isinstance(error, cl.BuildError) and error.log not in details[0]:
            details.append(f"Build log:\n{error.log}")
        new = {spec: kernel for spec, kernel in _kernels().items() if spec not in earlier}
        details += [f"Built {kernel.name}: {spec}" for spec, kernel in new.items()]
        logs = dict.fromkeys(kernel.program.log for kernel in new.values())
        details += [f"Build log:\n{log}" for log in logs if log]
        return Outcome("FAIL", f"{type(error).__name__}: {error}".splitlines()[0], "\n".join(details))
    summary, _, rest = (text or "").partition("\n")
    return Outcome("pass", summary, rest)


def main(device: str, timeout: float) -> None:
    # Drivers print to the standard output too, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "w", encoding="ascii")
    os.dup2(2, 1)
    logging.basicConfig()
    faulthandler.enable()
    for line in sys.stdin:
        # This shows where a check hangs, and ends the process even if its parent has been killed.
        faulthandler.dump_traceback_later(timeout, exit=True)
        print(json.dumps(_attempt(CHECKS[int(line)], device)), file=answers, flush=True)
        faulthandler.cancel_dump_traceback_later()
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
