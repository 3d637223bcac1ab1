"""Finding drivers, and the settings that choose among them."""

import ctypes.util
import shutil
import sysconfig
from pathlib import Path

import pytest

import clcore as cl
from clcore.runtime import device_selection, discovery

ORDINARY_LIBRARY = ctypes.util.find_library("m") or "kernel32.dll"
NO_DEVICE = """
    import clcore as cl
    assert cl.is_available() is False and cl.devices() == [] and cl.platforms() == []
    try:
        cl.Context()
    except cl.NoDeviceError as error:
        print(error)
"""


def test_importing_opens_no_driver_and_none_of_the_upper_layers(run_python):
    run_python("""
        import sys
        from pathlib import Path
        import clcore
        later = ("clcore.ir", "clcore.compiler", "clcore.array", "clcore.runtime.discovery", "platformdirs")
        assert not [name for name in sys.modules if name.startswith(later)]
        if (maps := Path("/proc/self/maps")).exists():
            assert not any(name in maps.read_text() for name in ("libOpenCL", "libpocl", "libintelocl"))
    """)


def test_with_no_driver_the_error_says_where_it_looked_and_what_to_install(run_python, tmp_path):
    unset = dict.fromkeys(["OCL_ICD_FILENAMES", "CLCORE_LIBRARY", "CLCORE_PLATFORMS"])
    message = run_python(NO_DEVICE, OCL_ICD_VENDORS=tmp_path, **unset).stdout
    for part in ("the loader", f"OCL_ICD_VENDORS={tmp_path}", "pocl-opencl-icd", "[cpu]"):
        assert part in message


def test_an_empty_list_of_platforms_disables_opencl(run_python):
    assert "empty CLCORE_PLATFORMS" in run_python(NO_DEVICE, CLCORE_PLATFORMS="").stdout


def test_platforms_that_the_setting_leaves_out_are_named(run_python, device):
    message = run_python(NO_DEVICE, CLCORE_PLATFORMS="no such vendor, 99").stdout
    assert f"{device.platform.name}: left out by CLCORE_PLATFORMS=no such vendor, 99" in message


@pytest.mark.parametrize(
    ("library", "reason"), [("/no/such/library.so", "not loaded"), (ORDINARY_LIBRARY, "not an")]
)
def test_a_library_that_is_missing_or_is_not_opencl_gives_no_platform(monkeypatch, library, reason):
    monkeypatch.setenv("CLCORE_LIBRARY", library)
    searched = []
    assert list(discovery.find_platforms(searched)) == []
    assert searched[0].startswith(f"CLCORE_LIBRARY={library}: {reason}")


def test_an_unbuilt_checkout_says_how_to_build_it(run_python, tmp_path):
    compiled = shutil.ignore_patterns("*.so", "*.pyd", "__pycache__")
    shutil.copytree(Path(cl.__file__).parent, tmp_path / "clcore", ignore=compiled)
    result = run_python("import clcore", PYTHONPATH=tmp_path, check=False)
    assert "ImportError: clcore's compiled core is not built" in result.stderr
    assert "pip install" in result.stderr


def test_with_the_gil_forced_off_nothing_is_loaded(run_python):
    script = """
        import sys, types
        if getattr(sys.flags, "gil", None) != 0:  # Only a free-threaded Python takes the setting.
            flags = {name: getattr(sys.flags, name) for name in dir(sys.flags)}
            sys.flags = types.SimpleNamespace(**{**flags, "gil": 0})
        try:
            import clcore.runtime.pool
        except ImportError as error:
            print(error)
        assert not [name for name in sys.modules if name.startswith("clcore")]
    """
    setting = 0 if sysconfig.get_config_var("Py_GIL_DISABLED") else None
    assert "without PYTHON_GIL=0" in run_python(script, PYTHON_GIL=setting).stdout


def test_the_default_device_is_a_gpu_where_there_is_one(monkeypatch):
    monkeypatch.delenv("CLCORE_DEVICE", raising=False)
    assert cl.default_device() in (cl.devices("gpu") or cl.devices())


def test_a_device_is_chosen_by_numbers_type_or_name(monkeypatch, device):
    numbers = f"{cl.platforms().index(device.platform)}:{device.platform.devices.index(device)}"
    monkeypatch.setenv("CLCORE_DEVICE", numbers)
    assert cl.default_device() == device
    kind = "gpu" if cl.DeviceType.GPU in device.type else "cpu"
    assert device_selection.choose_device(f" {kind.upper()} ") in cl.devices(kind)
    assert device.name[2:12] in cl.Context(device.name[2:12].swapcase()).devices[0].name


def test_a_choice_that_matches_nothing_lists_the_devices(monkeypatch, device):
    monkeypatch.setenv("CLCORE_DEVICE", "abacus")
    with pytest.raises(cl.NoDeviceError, match="CLCORE_DEVICE='abacus'") as caught:
        cl.Context()
    assert device.name in str(caught.value)
    with pytest.raises(ValueError, match="'abacus'"):
        cl.devices("abacus")


def test_every_public_name_can_be_imported():
    assert [name for name in cl.__all__ if not hasattr(cl, name)] == []
    assert not hasattr(cl, "abacus")
