"""Driver quirks. tests/faulty gives any driver NVIDIA's name and faults, so their workarounds run in CI."""

import pytest

import clcore as cl
from clcore.runtime.quirks import Quirks, quirks_of
from tests.runtime.support import fetch, ints, set_quirks

# check(flag, case) runs a case with the platform's own quirks, and then sees it fail without that one.
CHECK = """
        import pathlib, tempfile, pytest
        from tests import faulty
        from tests.runtime.support import set_quirks

        def check(flag, case):
            assert queue.device.platform.name == "NVIDIA CUDA"
            case(cl.Queue(cl.Context()))
            set_quirks(**{flag: False})
            with pytest.raises((AssertionError, cl.Error)):
                case(cl.Queue(cl.Context()))
            set_quirks(**{flag: True})
"""


@pytest.fixture
def run(run_opened, faulty_driver):
    return lambda script, emulates=1: run_opened(CHECK + script, **faulty_driver, FAULTY_NVIDIA=emulates)


def test_each_flag_is_set_for_some_driver_and_an_unknown_one_has_none(monkeypatch):
    pocl = "Portable Computing Language"
    old, new = (quirks_of(pocl, f"OpenCL 3.0 PoCL {release}+debian  Linux") for release in ("3.1", "7.1"))
    assert old.frees_failed_events > new.frees_failed_events
    assert old.skips_unlinked_kernels < new.skips_unlinked_kernels
    monkeypatch.setenv("CLCORE_LARGE_BUFFERS", "1")
    names = ("NVIDIA CUDA", "Intel(R) OpenCL", "Intel(R) OpenCL Graphics", "rusticl")
    others = [quirks_of(name, "OpenCL 3.0") for name in names]
    assert all(map(any, zip(old, new, *others, strict=True)))
    assert quirks_of("Abacus", "OpenCL 3.0") == Quirks()


def test_the_compilers_faults(run, device):
    run(
        """
        folder = pathlib.Path(tempfile.mkdtemp())
        (folder / "idle.h").write_text("__kernel __attribute__((vec_type_hint(int4))) void idle( void ) {}")
        PUT = "typedef short small; kernel void put(global int *o, small a) { *o = a; }"
        (folder / "main.cl").write_text(f"#include <idle.h>\\nkernel void rest() {{}} {PUT}")

        def bare_kernels(queue):
            context = queue.context
            for program in (
                cl.Program(context, "kernel void idle() {}" + PUT),
                cl.Program.from_file(context, folder / "main.cl", include_dirs=folder),
            ):
                program.kernel("idle")(queue, 1, 1)
                program.kernel("put")(queue, 1, 1, out := ints(context, [0]), -5)
                assert fetch(queue, out).tolist() == [-5]

        def lines(queue):
            with pytest.raises(cl.BuildError) as caught:
                cl.Program(queue.context, "\\nconstant int a = oops;", defines={"A": 1, "B": 2})
            assert "<source>:2:" in caught.value.log

        check("argument_info_needs_parameters", bare_kernels)
        check("ignores_line_directives", lines)
    """,
        None if device.platform.name == "NVIDIA CUDA" else 1,
    )  # The real driver would count the emulation's line.


def test_migrations(run):
    run("""
        def discarding(queue):
            queue.migrate(cl.Buffer(queue.context, 4), discard=True).wait()

        def delayed(queue):
            user_event, kept = cl.UserEvent(queue.context), ints(queue.context, [7])
            with faulty.failing("clEnqueueMigrate", count=0) as calls:
                moved = queue.migrate(kept, wait_for=[user_event])
            assert not moved.done
            user_event.complete()
            assert (fetch(queue, kept).tolist(), calls.value) == ([7], 0)

        check("crashes_on_discarding_migration", discarding)
        check("hangs_after_delayed_migration", delayed)
    """)


def test_copies_between_a_buffer_and_a_1d_image_array(run, device):
    if not device.image_support:
        pytest.skip("the device has no images")
    run("""
        def copies(queue):
            layout = (cl.ChannelOrder.RGBA, cl.ChannelType.UNSIGNED_INT8)
            for blocking in (True, False):
                image = cl.Image(queue.context, (3, 4), layout, layered=True)
                pixels, buffer = np.arange(12, dtype="int32").reshape(3, 4), ints(queue.context, [-1] * 5)
                image.write(queue, pixels)
                options = {"region": (2, 2), "offset": 4, "blocking": blocking}
                assert (image.copy_to(queue, buffer, origin=(1, 2), **options) is None) == blocking
                assert (image.copy_from(queue, buffer, origin=(0, 0), **options) is None) == blocking
                assert fetch(queue, buffer).tolist() == [-1, 6, 7, 10, 11]
                image.read(queue, pixels)
                assert pixels.tolist() == [[6, 7, 2, 3], [10, 11, 6, 7], [8, 9, 10, 11]]

        check("cannot_copy_1d_image_arrays", copies)
    """)


def test_a_write_waits_for_the_read_that_fills_its_bytes(run):
    run("""
        import ctypes
        from tests.runtime.support import eventually, has_out_of_order

        def relay(queue, out_of_order=False):
            context, host = queue.context, np.zeros(4, np.int32)
            source, target = ints(context, [1, 2, 3]), ints(context, [0, 0])
            queue, user_event = cl.Queue(context, out_of_order=out_of_order), cl.UserEvent(context)
            queue.read(source, host[:3], blocking=False, wait_for=[user_event])
            queue.barrier()
            queue.write(target, host[2:], blocking=False)
            # No read fills these bytes, so the write is not held back, and the library takes them at once.
            queue.write(source, host[3:], offset=0, blocking=False)
            host[3] = 9
            user_event.complete()
            queue.finish()
            assert fetch(queue, target)[0] == 3 and fetch(queue, source).tolist() == [0, 2, 3]

        faulty.variable("writes_early", ctypes.c_int).value = 1
        events = faulty.held()["Event"]
        relay(queue, has_out_of_order(queue.device))
        eventually(lambda: cl.Pool(queue).trim() == 0 and faulty.held()["Event"] <= events)
        check("reads_host_data_early", relay)
    """)


def test_a_busy_sub_buffer_is_freed_only_after_its_commands(run_opened, faulty_driver):
    script = """
        from tests import faulty
        from tests.runtime.support import set_quirks
        for flag in (True, False) if not queue.device.platform._quirks.frees_busy_sub_buffers else (True,):
            set_quirks(frees_busy_sub_buffers=flag)
            queue = cl.Queue(context := cl.Context())
            whole, user_event = ints(context, [1]), cl.UserEvent(context)
            count = faulty.held()["MemObject"]
            queue.fill(whole.sub_buffer(0), np.int32(5), blocking=False, wait_for=[user_event])
            if flag or not context._quirks.frees_synchronize:
                assert faulty.held()["MemObject"] == count + flag
            user_event.complete()
            queue.finish()
            assert (fetch(queue, whole).tolist(), faulty.held()["MemObject"]) == ([5], count)
    """
    run_opened(script, **faulty_driver)


def test_a_kernel_without_parameters_does_not_spoil_its_neighbours_on_the_real_driver(context, queue):
    source = "typedef short small; kernel void idle() {} kernel void put(global int *o, small a) { *o = a; }"
    program, out = cl.Program(context, source), ints(context, [0])
    program.kernel("idle")(queue, 1, 1)
    program.kernel("put")(queue, 1, 1, out, -5)
    assert fetch(queue, out).tolist() == [-5]


def test_migration_behind_a_user_event_on_the_real_driver(context, queue):
    user_event, kept = cl.UserEvent(context), ints(context, [7])
    queue.marker(wait_for=[user_event])
    queue.migrate(cl.Buffer(context, 4), discard=True)
    queue.migrate(kept)
    user_event.complete()
    assert fetch(queue, kept).tolist() == [7]


def test_a_driver_that_needs_a_linker_refuses_to_build_without_one(device, monkeypatch):
    if cl.DeviceType.CPU not in device.type:
        pytest.skip("only a CPU runtime links with ld")
    set_quirks(monkeypatch, aborts_without_linker=True)
    monkeypatch.setenv("PATH", "")
    with cl.Context() as context, pytest.raises(cl.BuildError, match="`ld` on PATH"):
        cl.Program(context, "kernel void k(int x) {}")
