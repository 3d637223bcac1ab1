"""What happens when a driver fails, skips work, or is old. Each runs through the library in tests/faulty."""

import pytest

import clcore as cl


@pytest.fixture
def run(run_opened, faulty_driver):
    return lambda script, **settings: run_opened(script, **faulty_driver, **settings)


def test_whichever_call_fails_there_is_an_error_or_the_right_result_and_no_leak(run_python, faulty_driver):
    failed = run_python("from tests.faulty import sweep; sweep.main()", timeout=300, **faulty_driver)
    assert failed.stderr == ""
    for call in ("clCreateContext", "clBuildProgram", "clSetKernelArg", "clWaitForEvents", "clRetainEvent"):
        assert call in failed.stdout.split()


def test_memory_that_runs_out_at_first_use_is_reclaimed_once_and_then_reported(run):
    run("""
        import pytest
        from tests import faulty
        pool, total, recording = cl.Pool(queue), ints(context, [0] * 25), cl.Recording(queue)
        recording.launch(add, 1, 1, total, 1)
        spare, others = cl.Buffer(context, 100), cl.Recording(queue)
        others.fill(spare, 0)
        others.copy(total, spare)
        shapes = {"source_shape": 25, "target_shape": 25}
        BYTE4 = (cl.ChannelOrder.RGBA, cl.ChannelType.UNSIGNED_INT8)
        uses = {
            "clCreateBuffer": lambda: cl.Buffer(context, 100),
            "clEnqueueNDRangeKernel": lambda: add(queue, 1, 1, total, 1),
            "clEnqueueNDRange": recording.replay,
            "clEnqueueWriteBuffer": lambda: queue.write(total, np.int32([5]), offset=4),
            "clEnqueueFillBuffer": lambda: queue.fill(total, np.int32(6), offset=8, nbytes=4),
            "clEnqueueCopyBuffer": lambda: queue.copy(total, total, target_offset=12, nbytes=4),
            "clEnqueueFill": others.replay,
            "clEnqueueCopy": others.replay,
            "clEnqueueReadBufferRect": lambda: queue.read_rect(total, np.int32([0]), 25),
            "clEnqueueCopyBufferRect": lambda: queue.copy_rect(total, spare, 1, "i4", **shapes),
        }
        if queue.device.image_support:
            image, pixels = cl.Image(context, (5, 5), BYTE4), np.zeros(100, np.uint8)
            uses["clEnqueueWriteImage"] = lambda: image.write(queue, pixels)
            uses["clEnqueueFillImage"] = lambda: image.fill(queue, 0)
            uses["clEnqueueCopyImageToBuffer"] = lambda: image.copy_to(queue, spare)
        for call, use in uses.items():
            pool.allocate(4096)
            # The quick path of a replay tries once before the usual one.
            tries = 3 if use == recording.replay and not context._quirks.skips_unlinked_kernels else 2
            with faulty.failing(call, count=tries - 1, status=-4):
                use()
            assert pool.cached_bytes == 0, call
            with faulty.failing(call, count=9, status=-4) as calls:
                with pytest.raises(cl.OutOfMemoryError, match="100.? bytes"):
                    use()
                assert calls.value == tries
        assert fetch(queue, total)[:4].tolist() == [2, 5, 6, 2]
    """)


def test_a_pool_hit_and_a_refused_launch_make_no_call_and_a_launch_no_event(run):
    run("""
        import pytest
        from tests import faulty
        from tests.runtime.support import set_quirks
        set_quirks(skips_unlinked_kernels=False)
        queue = cl.Queue(context := cl.Context())
        add, pool, total = cl.Program(context, KERNELS).kernel("add"), cl.Pool(queue), ints(context, [0])
        pool.allocate(100)
        with faulty.failing(count=0) as calls:
            pool.allocate(100).release()
            with pytest.raises(TypeError):
                add(queue, 1, 1, total, 1.5)
            assert calls.value == 0
            held = faulty.held()
            add(queue, 1, 1, total, 1)
            assert (calls.value, faulty.held()) == (3, held)
    """)


def test_a_kernel_that_the_driver_skipped_raises_at_the_next_read(run, device):
    if cl.DeviceType.CPU not in device.type:
        pytest.skip("only a CPU runtime links at the launch")
    run("""
        import ctypes, pytest
        from tests import faulty
        from tests.runtime.support import set_quirks
        set_quirks(skips_unlinked_kernels=True)
        queue = cl.Queue(context := cl.Context())
        add = cl.Program(context, KERNELS).kernel("add")
        skips = faulty.variable("skips_launches", ctypes.c_int)
        total, recording = ints(context, [0]), cl.Recording(queue)
        recording.launch(add, 1, 1, total, 1)
        for launch in (lambda: add(queue, 1, 1, total, 1), recording.replay):
            skips.value = True
            for _ in range(5000):
                launch()
            skips.value = False
            with pytest.raises(cl.Error, match=r"did not run add\\(\\).*`ld`"):
                fetch(queue, total)
            launch()
        assert fetch(queue, total).tolist() == [2]
    """)


def test_on_opencl_1_2_newer_features_are_refused_by_name(run):
    script = """
        import pytest
        from clcore.runtime.info import all_info
        device, total = queue.device, ints(context, [0] * 128)
        assert all_info(device)["max_work_group_size"] == 64 and "float64" not in device.summary.dtypes
        for feature, use in {
            "shared virtual memory": lambda: cl.SVM(context, 4),
            "pipes": lambda: cl.Pipe(context, 4, 4),
            "SPIR-V": lambda: cl.Program.from_il(context, bytes(20)),
            "timer": device.timestamps,
            "sub-groups": lambda: add.sub_group_size(8),
            "images": lambda: cl.Sampler(context),
            "OpenCL 2.0": lambda: device.svm_capabilities,
        }.items():
            with pytest.raises(cl.UnsupportedError, match=feature):
                use()
        with pytest.raises(cl.BuildError, match="no_fp64"):
            cl.Program(context, "kernel void k(global double *x) {}")
        with pytest.raises(cl.Error, match="a group may have 64 items"):
            add(queue, 128, 128, total, 1)
        add(queue, 128, add.suggested_work_group_size(128), total, 3)
        with queue.map(total, np.int32) as array:
            array[0] += 1
        assert fetch(queue, total).sum() == 385
    """
    run(script, FAULTY_DEVICE="gpu")
