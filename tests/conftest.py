"""Every test runs on the default device, which CLCORE_PLATFORMS and CLCORE_DEVICE choose."""

import dataclasses
import gc
import os
import subprocess
import sys
import textwrap
from collections import Counter
from pathlib import Path

import pytest

import clcore as cl
from tests import faulty

ROOT = Path(__file__).parents[1]
# The tests' arrays are small, so by default they would not reach a kernel.
os.environ.setdefault("CLCORE_DEVICE_ONLY", "1")


def pytest_sessionstart(session):
    try:
        cl.default_device()
    except cl.NoDeviceError as error:
        pytest.exit(str(error), returncode=1)


def pytest_collection_modifyitems(config, items):
    """Thorough tests run only if -m names them, whatever else it selects."""
    if "thorough" not in config.option.markexpr:
        config.hook.pytest_deselected(items=[each for each in items if each.get_closest_marker("thorough")])
        items[:] = [each for each in items if not each.get_closest_marker("thorough")]


def pytest_runtest_setup(item):
    if os.name != "posix" and item.get_closest_marker("posix"):
        pytest.skip("it needs something that Windows lacks, such as fork")


def pytest_report_header():
    return f"device: {cl.default_device()!r}"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """The suite leaves the user's cache alone, unless CLCORE_CACHE_DIR asks for a warm one."""
    os.environ.setdefault("CLCORE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session", autouse=True)
def lasting_context():
    """PoCL drops its built-in library with the last context, and takes half a second to load it again."""
    with cl.Context(cl.default_device()):
        yield


def live_handles():
    """All but those that the array layer keeps for each device, which would cost a rebuild for every test."""
    if transforms := sys.modules.get("clcore.array.fft.transforms"):
        transforms.forget_tables()
    if stencils := sys.modules.get("clcore.array._sliding"):
        stencils.forget_tables()
    live = Counter(cl.stats().live)
    layer = sys.modules.get("clcore.array.core.engine")
    for engine in layer.all_engines() if layer else ():
        kernels = engine.queue.context._kept_kernels()
        failures = sys.modules.get("clcore.lang.launch.failures")
        live.subtract(Buffer=failures is not None and engine in failures.statuses)
        live.subtract(Context=engine.device is not engine.queue, Queue=1, Pool=1, Kernel=kernels)
    return live


@pytest.fixture(autouse=True)
def no_handle_is_left():
    before = live_handles()
    yield
    if live_handles() - before:
        gc.collect()  # A caught exception's traceback makes a cycle with the test's frame.
    left = dict(live_handles() - before)
    assert not left, f"the test left live handles: {left}"


@pytest.fixture(autouse=True)
def device_only_if_marked(request):
    if request.node.get_closest_marker("device_only") is None:
        yield
        return
    import clcore.array as xp

    with xp.device_only(), pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLCORE_DEVICE_ONLY", "1")
        yield


@pytest.fixture
def device():
    return cl.default_device()


@pytest.fixture
def context(device):
    with cl.Context(device) as context:
        yield context


@pytest.fixture
def queue(context):
    with cl.Queue(context) as queue:
        yield queue
        if not queue.released:
            queue.finish()


@pytest.fixture
def gpu_schedules(monkeypatch):
    """Arrays use a GPU's schedules on the default device, whatever it is."""
    from clcore.array.core.engine import engine_for

    engine = engine_for()
    monkeypatch.setattr(engine.planner, "machine", dataclasses.replace(engine.planner.machine, is_gpu=True))
    engine.forget_plans()
    yield
    engine.forget_plans()


@pytest.fixture
def no_recipes(monkeypatch):
    """New array kernels are generated. From a warm disk cache they might be loaded from several programs."""
    monkeypatch.setattr("clcore.compiler.recipes.Recipes.load", lambda *_: {})


@pytest.fixture
def run_python():
    """Run a script in a new process, with settings added to the environment or, given None, taken out."""

    def run(script, *, timeout=120, check=True, **settings):
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        environment = {**os.environ, "PYTHONPATH": path, **settings}
        try:
            result = subprocess.run(
                [sys.executable, "-P", "-c", textwrap.dedent(script)],
                env={name: str(value) for name, value in environment.items() if value is not None},
                capture_output=True,
                text=True,
                timeout=timeout,
            )
        except subprocess.TimeoutExpired as error:
            output = b"".join(filter(None, [error.stdout, error.stderr])).decode(errors="replace")
            raise AssertionError(f"still running after {timeout} s\n{output}") from None
        assert not check or result.returncode == 0, (
            f"exit {result.returncode}\n{result.stdout}{result.stderr}"
        )
        return result

    return run


@pytest.fixture(scope="session")
def faulty_driver(tmp_path_factory):
    """Settings for run_python, with which clcore reaches the driver through the library in tests/faulty."""
    if os.name != "posix":
        pytest.skip("tests/faulty is not built on Windows")
    if "FAULTY_DRIVER" in os.environ:
        return {}
    return faulty.build(tmp_path_factory.mktemp("faulty"))
