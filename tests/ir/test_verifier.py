"""Each rule is enforced, and its message names the op."""

import contextlib
from types import SimpleNamespace

import pytest

from clcore import ir
from clcore.ir.dtypes import INT32
from clcore.ir.kernel import Op


@pytest.fixture
def k():
    build = ir.Builder("k", local_size=32)
    return SimpleNamespace(
        build=build,
        source=build.buffer("source", "float32", readonly=True),
        out=build.buffer("out", "float32"),
        counts=build.buffer("counts", "int32"),
        real=build.scalar("real", "float32"),
        n=build.scalar("n", "int32"),
        item=build.local_id(0),
    )


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda k: k.real + k.n, "op add .*must be float32, not int32; convert it with astype"),
        (lambda k: k.real + k.real.astype("float64"), "op add .*must be float32, not float64"),
        (lambda k: k.n + k.n.astype("uint32"), "op add .*must be int32, not uint32"),
        (lambda k: k.real.broadcast(2) * k.real.broadcast(4), "op multiply .*float32x4, not float32x2"),
        (lambda k: k.n / 2, "op divide .*takes floats, not int32; use //"),
        (lambda k: ir.select(k.n, k.real, 0), "op select .*the condition must be bool"),
        (lambda k: k.source.store(0, 1), "op store .*'source' is read-only"),
        (lambda k: k.source.atomic_add(0, 1), "op atomic_add .*'source' is read-only"),
        (lambda k: k.out.store(0, k.n), "op store .*'out' must be float32, not int32"),
        (lambda k: k.out[k.real], "op load .*index must be a scalar integer"),
        (lambda k: k.out.load(0, 17), "op load .*1 to 16 lanes"),
        (lambda k: k.out.load(0, 0), "op load .*1 to 16 lanes"),
        (lambda k: k.out.load(0, 3, aligned=True), "op load .*aligned access"),
        (lambda k: k.out.atomic_xor(0, 1), "op atomic_xor .*not float32"),
        (lambda k: k.build.local("small", "int8", 4).atomic_add(0, 1), "op atomic_add .*32 or 64-bit"),
        (lambda k: k.build.local("none", "int8", 0), "op local .*positive"),
        (lambda k: k.real.bitcast("int64"), "op bitcast .*float32 cannot be split or merged into int64"),
        (lambda k: k.build.when(k.n), "op if .*must be bool"),
        (lambda k: k.build.when(k.n.broadcast(2) > 0), "op if .*not boolx2"),
        (lambda k: k.build.loop(k.real), "op loop .*not float32"),
        (lambda k: k.build.loop(0, 4, 0), "op loop .*step must not be zero"),
        (lambda k: k.build.break_if(True), "op break_if .*not in a loop"),
        (lambda k: k.build.otherwise(), "op else.*straight after a when"),
        (lambda k: k.build.group_id(3), "op group_id .*axis"),
        (lambda k: k.build.scalar("m", "uint8", bounds=(0, 256)), "op scalar .*not a range of uint8"),
        (lambda k: k.build.shuffle(k.real, 0, 64), "op shuffle .*multiple of 64"),
        (lambda k: k.build.subgroup_reduce("subtract", k.real), "op subgroup_reduce .*not 'subtract'"),
        (lambda k: k.build.wmma(k.real, k.real), "op wmma .*float16 or bfloat16"),
        (lambda k: k.real + ir.Builder("other").scalar("x", "float32"), "op add.*another builder"),
    ],
)
def test_a_wrong_op_is_refused_as_it_is_made(k, mistake, message):
    with pytest.raises(ir.VerifyError, match=f"kernel 'k', {message}"):
        mistake(k)


def test_a_value_dies_with_its_block(k):
    with k.build.loop(4) as counter:
        pass
    with pytest.raises(ir.VerifyError, match=r"op load .*\(loop\) was made in a block that has ended"):
        k.out[counter]
    with k.build.when(k.n > 0):
        inside = k.real + 1
    with k.build.otherwise(), pytest.raises(ir.VerifyError, match=r"op store .*\(add\) was made in a block"):
        k.out[0] = inside


def test_finishing_inside_a_block_is_refused(k):
    with k.build.loop(2), pytest.raises(ir.VerifyError, match="inside an open loop"):
        k.build.finish()


@pytest.mark.parametrize(
    ("ops", "message"),
    [
        (
            [Op("negative", INT32, 1, (1,)), Op("const", INT32, 1, (), 1)],
            "op negative .*%1 before it is defined",
        ),
        ([Op("end")], "op end .*no block"),
        ([Op("forever")], "op forever.*no end"),
        ([Op("frobnicate", INT32, 1)], "op frobnicate .*no such op"),
    ],
)
def test_a_damaged_kernel_is_refused(ops, message):
    with pytest.raises(ir.VerifyError, match=message):
        ir.verify(ir.Kernel("k", tuple(ops)))


def test_local_memory_is_added_up_against_the_limit(k):
    k.build.local("first", "float32", 1000)
    k.build.local("second", "float64", 1000)
    ir.verify(k.build.finish(), local_mem_size=12000)
    with pytest.raises(ir.VerifyError, match=r"local float64 'second'.*12000 bytes; the limit is 11999"):
        ir.verify(k.build.finish(), local_mem_size=11999)


@contextlib.contextmanager
def in_else(k, value):
    with k.build.when(value > 0):
        pass
    with k.build.otherwise():
        yield


@contextlib.contextmanager
def before_a_break(k, value):
    with k.build.loop(4):
        yield
        with k.build.when(value > 0):
            k.build.break_if(k.n > 0)


@contextlib.contextmanager
def under_a_variable_set_later(k, value):
    flag = k.build.variable(False)
    with k.build.loop(4):
        with k.build.when(flag.value):
            yield
        with k.build.when(value > 0):
            flag.value = True


@contextlib.contextmanager
def under_a_register(k, value):
    registers = k.build.register("registers", "int64", 1)
    registers[0] = value
    with k.build.when(registers[0] > 0):
        yield


@contextlib.contextmanager
def nested(k, value):
    with k.build.when(value > 0), k.build.loop(4), k.build.when(k.n > 0):
        yield


@pytest.mark.parametrize("collective", ["barrier", "shuffle"])
@pytest.mark.parametrize(
    "place",
    [
        lambda k, value: k.build.when(value > 0),
        lambda k, value: k.build.loop(value),
        lambda k, value: k.build.when(k.source[value] > 0),
        in_else,
        before_a_break,
        under_a_variable_set_later,
        under_a_register,
        nested,
    ],
)
def test_a_barrier_needs_the_whole_group(k, place, collective):
    def add(value):
        with place(k, value):
            k.build.barrier() if collective == "barrier" else k.build.shuffle(k.real, 0)
        k.build.finish()

    add(k.build.group_id(0) + k.n)
    with pytest.raises(ir.VerifyError, match=rf"\({collective} .*may diverge"):
        add(k.item)


def test_an_atomics_result_differs_between_work_items(k):
    with k.build.when(k.counts.atomic_add(0, 1) > 0):
        k.build.barrier()
    with pytest.raises(ir.VerifyError, match="may diverge"):
        k.build.finish()


def test_a_forever_needs_a_break_of_its_own(k):
    with k.build.forever(), k.build.loop(2):
        k.build.break_if(k.n > 0)
    with pytest.raises(ir.VerifyError, match=r"forever.*has no break_if"):
        k.build.finish()
