"""The ops that feed tensor cores. The tests of matmul run them on the device."""

import numpy as np
import pytest

from clcore import codegen, ir
from clcore.codegen.rings import hopper
from clcore.ir.fragments import wgmma_layout
from clcore.ir.memory import load_matrices, start_copy, wait_copies
from clcore.ir.rings import Ring, Tensor

HOPPER = codegen.Target(ptx=90, local_mem_size=48 << 10)
MATRIX = np.random.default_rng(0).integers(-4, 5, (50, 104)).astype("float16")


def gram(*, without=None, stages=1, start=0, items=128):
    """MATRIX @ MATRIX.T in two turns, with one of the steps left out."""
    build = ir.Builder("gram", local_size=items)
    source, scratch = build.buffer("x", "float16", readonly=True), build.buffer("scratch", "uint64")
    out, sums = build.buffer("out", "float32"), build.register("sums", "float32", 32)
    ring = Ring(build, "ring", "float16", stages, 1)
    tensor = Tensor(build, source, start, (1, *MATRIX.shape), (8, MATRIX.shape[1]), scratch, 0)
    for at in range(32):
        sums[at] = 0
    for turn in range(2):
        steps = {
            "fetch": lambda turn=turn: ring.fetch(turn, 0, tensor, (0, 0, 64 * turn)),
            "wait": lambda turn=turn: ring.wait(turn),
            "wgmma": lambda turn=turn: ring.wgmma(sums, turn, 0, 0, (False, False)),
            "wait_wgmma": lambda: ring.wait_wgmma(sums),
            "barrier": build.barrier,
        }
        for name, step in steps.items():
            if name != without:
                step()
    for at in range(32):
        row, column = wgmma_layout(build.local_id(0), at)
        out[row * 64 + column] = sums[at]
    return build.finish()


def run(kernel):
    out = np.empty((64, 64), "float32")
    ir.interpret(kernel, 128, 128, MATRIX, np.empty(16, "uint64"), out)
    return out


def test_blocks_are_padded_with_zeros_and_multiplied():
    padded = np.pad(MATRIX.astype("float32"), ((0, 14), (0, 0)))
    np.testing.assert_array_equal(run(gram()), padded @ padded.T)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"without": "fetch"}, "turn 0 has not fetched every block"),
        ({"without": "wait"}, "turn 0 has not waited for its blocks"),
        ({"without": "wait_wgmma"}, "the stage may still be in use"),
        ({"without": "barrier"}, "the stage may still be in use"),
        ({"without": "wait_wgmma", "stages": 2}, "a wgmma may still be adding to this"),
        ({"start": 4}, "not aligned"),
        ({"start": 8}, "out of bounds"),
    ],
)
def test_the_interpreter_finds_what_a_device_would_get_wrong(options, complaint):
    with pytest.raises(ir.InterpretError, match=complaint):
        run(gram(**options))


def test_the_whole_work_group_takes_part():
    with pytest.raises(ir.VerifyError, match="a multiple of 128 work-items"):
        gram(items=96)
    build = ir.Builder("k", local_size=128)
    ring = Ring(build, "ring", "float16", 2, 1)
    with build.when(build.local_id(0) == 0):
        ring.wait(0)
    with pytest.raises(ir.VerifyError, match="the whole work-group must reach it"):
        build.finish()


def test_only_hopper_gets_its_instructions_and_its_local_memory():
    assert "wgmma.mma_async" in codegen.render(gram(stages=28), HOPPER)
    with pytest.raises(ir.VerifyError, match="local memory"):
        codegen.render(gram(stages=29), HOPPER)
    for ptx in (0, 80, 100):
        assert hopper.MARK not in codegen.render(gram(), codegen.Target(ptx=ptx))


@pytest.mark.parametrize(("given", "wanted"), [(b"8.2", b"8.6"), (b"9.0", b"9.0")])
def test_retargeting_enables_the_instructions(given, wanted):
    ptx = b".version %s\n.target sm_90, texmode_independent\n\t%swgmma.fence;\n" % (
        given,
        hopper.MARK.encode(),
    )
    assert (
        hopper.retarget(ptx) == b".version %s\n.target sm_90a, texmode_independent\n\twgmma.fence;\n" % wanted
    )


@pytest.mark.parametrize("transposed", [False, True])
def test_loaded_matrices_make_a_fragment(transposed):
    build = ir.Builder("k", local_size=32)
    source, out = build.buffer("x", "uint32"), build.buffer("out", "float16")
    tile, item = build.local("tile", "uint32", 128), build.local_id(0)
    tile.store(item * 4, source.load(item * 4, 4))
    build.barrier()
    down, across = (item // 8 % 2, item // 16)[:: -1 if transposed else 1]
    fragment = load_matrices(tile, (down * 8 + item % 8) * 8 + across * 4, transposed=transposed)
    for (row, column), lane in zip(ir.fragment_layout("a", item), fragment.bitcast("float16"), strict=True):
        out[row * 16 + column] = lane
    matrix, result = np.arange(256, dtype="float16").reshape(16, 16), np.empty((16, 16), "float16")
    ir.interpret(build.finish(), 32, 32, matrix.view("uint32"), result)
    np.testing.assert_array_equal(result, matrix.T if transposed else matrix)


def reversed_copy(*, pending=0, barrier=True, start=0):
    """Copies two batches of 32 pairs, of which 50 exist, and reads another work-item's from the first."""
    build = ir.Builder("k", local_size=32)
    source, out = build.buffer("x", "float64", readonly=True), build.buffer("out", "float64")
    tile, item = build.local("tile", "float64", 128), build.local_id(0)
    for pair in (item + 32, item):
        start_copy(tile, pair * 2, source, start + pair * 2, 2, pair < 50)
        wait_copies(build, pending)
    if barrier:
        build.barrier()
    out.store(item * 2, tile.load(126 - item * 2, 2))
    result = np.empty((32, 2))
    ir.interpret(build.finish(), 32, 32, np.arange(100.0), result)
    return result[::-1].ravel()


def test_a_copy_arrives_when_its_batch_is_waited_for():
    np.testing.assert_array_equal(reversed_copy(pending=1), [*range(64, 100), *[0] * 28])
    assert np.isnan(reversed_copy(pending=2)).all()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [({"barrier": False}, "no barrier"), ({"start": -1}, "not aligned"), ({"start": 2}, "out of bounds")],
)
def test_the_interpreter_checks_copies(options, complaint):
    with pytest.raises(ir.InterpretError, match=complaint):
        reversed_copy(**options)
