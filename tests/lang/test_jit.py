"""`jit` gives what Python gives, on one work-item and on a GPU's team of them."""

import inspect
import math
import pickle
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from clcore.lang.launch.programs import Compiled
from tests.array.comparing import launches
from tests.lang.comparing import agree, assert_same, in_python
from tests.lang.programs import PROGRAMS, M, V


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_agrees_with_python(name):
    function, arguments, ulps = PROGRAMS[name]
    agree(function, *arguments, ulps=ulps)


@pytest.mark.thorough
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_agrees_with_python_as_a_gpu_runs_it(name, gpu_schedules):
    test_a_program_agrees_with_python(name)


@pytest.mark.parametrize("name", ["cholesky", "scalar_loops_between_slices", "parallel_reductions"])
def test_a_gpu_shares_the_work_among_a_group(name, gpu_schedules):
    function, arguments, ulps = PROGRAMS[name]
    agree(function, *arguments, ulps=ulps, jitted=(jitted := cl.jit(function)))
    assert "barrier(" in jitted.source


def running_sum(a):
    for i in range(1, a.shape[0]):
        a[i] += a[i - 1]


def test_sizes_and_offsets_need_no_build_and_no_python_of_the_front_end():
    function, a = cl.jit(running_sum), xp.ones(100, "int32")
    function(a[:10])
    views, builds, called = [a[10:13], a[13:], a[:0]], cl.stats().builds, []
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code.co_name))
    try:
        for view in views:
            function(view)
    finally:
        sys.setprofile(None)
    assert called == ["running_sum"] * 3
    assert cl.stats().builds == builds
    assert a.tolist() == [*range(1, 11), 1, 2, 3, *range(1, 88)]


def test_any_view_is_read_and_written():
    function = cl.jit(running_sum)
    for key in (np.s_[::-2, 3], np.s_[4, 5::3], np.s_[2:9, ::-1], np.s_[..., None]):
        host, device = M.astype("float32"), xp.asarray(M, "float32")
        running_sum(host[key].T)
        function(device[key].T)
        assert_same(device, host)


def shifted_add(out, a, b):
    for k in range(3):
        out[k:] += a[: a.size - k] * b[k]


@pytest.mark.parametrize("module", [np, xp], ids=["NumPy's arrays", "ours"])
def test_arguments_may_overlap(module):
    function = cl.jit(shifted_add)
    for choose in (
        lambda x: (x, x, x),
        lambda x: (x[1:], x[:-1], x[::-1]),
        lambda x: (x[::2], x[1::2], x + 1),
    ):
        host, found = np.arange(40, dtype="int32"), module.arange(40, dtype="int32")
        shifted_add(*choose(host))
        function(*choose(found))
        assert_same(found, host)


def test_pending_arrays_keep_the_values_from_before_the_loop():
    a = xp.arange(5, dtype="int32")
    before, tail = a * 2, a[3:] + 0
    cl.jit(running_sum)(a[:3])
    cl.jit(shifted_add)(a, before, a[::-1])
    assert (before.tolist(), tail.tolist()) == ([0, 2, 4, 6, 8], [3, 4])
    host = np.array([0, 1, 3, 3, 4])
    shifted_add(host, np.arange(5) * 2, host[::-1])
    assert a.tolist() == host.tolist()


def test_a_read_only_array_is_refused_only_where_it_is_written():
    ones = xp.broadcast_to(xp.float32(1) * xp.ones((), "float32"), 4)
    cl.jit(shifted_add)(out := xp.zeros(4, "float32"), ones, ones)
    assert out.tolist() == [1, 2, 3, 3]
    for frozen in (ones, np.broadcast_to(np.float32(1), 4)):
        with pytest.raises(ValueError, match="read-only"):
            cl.jit(running_sum)(frozen)


def relax(u, steps):
    for _ in range(steps):
        u[1:-1] = (u[:-2] + u[2:]) / 2
        for i in range(1, 4):
            u[i] += u[i - 1]


def test_statements_that_fill_the_device_stay_a_loop_of_launches():
    function = cl.jit(relax)
    for size, is_one_kernel in ((1000, True), (1 << 18, False)):
        host = np.resize(V, size).astype("float32")
        xp.evaluate(u := xp.asarray(host))
        count = launches(lambda u=u: function(u, 20))
        assert count == 1 if is_one_kernel else 40 <= count <= 80
        assert_same(u, in_python(relax, (host, 20))[1][0])


def test_rare_and_ragged_statements_do_not_send_a_loop_to_python():
    @cl.jit
    def sums(out, data, starts):
        for i in range(out.size):
            out[i] = data[starts[i] : starts[i + 1]].sum()
            if i == 7:
                data[:] = 2

    out, data, starts = xp.empty(64, "int32"), xp.ones(1 << 18, "int32"), xp.arange(65) * 3
    xp.evaluate(data, starts)
    assert launches(lambda: sums(out, data, starts)) == 1
    assert out.tolist() == [3] * 8 + [6] * 56


SCALE, TABLE, OFFSETS = 2, None, [1, 2]


def test_changes_outside_the_function_are_noticed(monkeypatch):
    settings, options, extra = types.SimpleNamespace(shift=10), {"bias": 100}, 1000

    @cl.jit
    def fill(out):
        for i in range(out.size):
            out[i] = SCALE * TABLE[i] + OFFSETS[i] + settings.shift + options["bias"] + extra

    def check(builds):
        before = cl.stats().builds
        fill(out := xp.zeros(2, "int64"))
        assert cl.stats().builds - before <= builds
        fill.py_func(expected := np.zeros(2, "int64"))
        assert_same(out, expected)

    xp.evaluate(xp.zeros(2, "int64"), table := xp.asarray([3, 4]))
    monkeypatch.setitem(globals(), "TABLE", table)
    monkeypatch.setitem(globals(), "OFFSETS", offsets := [1, 2])
    check(1)
    settings.shift, options["bias"], globals()["TABLE"] = 20, 200, np.array([5, 6])
    check(0)
    TABLE[0] = 7
    check(0)
    monkeypatch.setitem(globals(), "SCALE", 3)
    check(1)
    extra = 2000
    check(1)
    offsets[1] = 9
    check(1)


COUNT = 0


def test_the_function_stays_a_function():
    class Base:
        def rate(self):
            return 0.5

    class Model(Base):
        state = np.ones(3, "float32")

        def decayed(self, x):
            return x * self.factor

        @cl.jit
        def run(self, steps=2, *, verbose=False):
            """Take some steps."""
            global COUNT
            self.factor = super().rate()
            for _ in range(steps):
                self.state[:] = self.decayed(self.state)
                COUNT += 1
            return [step for step in range(steps)] if verbose else None  # noqa: C416

    before = COUNT
    assert Model().run(verbose=True) == [0, 1]
    assert (Model.state.tolist(), COUNT - before) == ([0.25] * 3, 2)
    assert (Model.run.__name__, Model.run.__doc__) == ("run", "Take some steps.")
    assert list(inspect.signature(Model.run).parameters) == ["self", "steps", "verbose"]
    assert pickle.loads(pickle.dumps(last_turn)) is last_turn


@cl.jit
def last_turn(n):
    for i in range(n):
        half = i / 2
    return half


def test_a_name_that_the_loop_never_binds_stays_unbound():
    assert last_turn(4) == 1.5
    with pytest.raises(UnboundLocalError, match="half"):
        last_turn(0)


def test_a_device_scalar_is_a_number_and_a_large_int_is_whole():
    @cl.jit
    def total(v, n):
        start = v.max()
        for i in range(v.argmax(), v.size):
            start += v[i]
            n += 1
        return start, n

    assert_same(total(xp.asarray([1, 5, 2], "float32"), 1 << 62), (np.float32(12), (1 << 62) + 2))
    with pytest.raises(OverflowError):
        total(xp.ones(1, "float32"), 1 << 64)


def test_an_untouched_temporary_can_leave_the_loop():
    @cl.jit
    def last(n):
        for i in range(n):
            made = np.empty((i, 2), "int32")
        return made

    assert (last(4).shape, last(4).dtype) == ((3, 2), "int32")


def test_dask_can_send_a_local_function():
    cloudpickle = pytest.importorskip("cloudpickle")
    function = pickle.loads(cloudpickle.dumps(cl.jit(relax)))
    for size in (9, 1 << 18):
        function(u := xp.asarray(host := np.resize(V, size).astype("float32")), 2)
        assert_same(u, in_python(relax, (host, 2))[1][0])


def test_a_return_keeps_what_others_can_read():
    count, seen = 0, []

    @cl.jit
    def search(a):
        nonlocal count
        try:
            for i in range(a.size):
                count += 1
                if a[i]:
                    return i * 10
        finally:
            seen.append(i)

    assert (search(xp.asarray([0, 0, 1, 1])), count, seen) == (20, 3, [2])


@pytest.mark.parametrize("key", [np.s_[:], np.s_[::-1, 1::2]])
def test_a_view_of_numpys_array_stays_one(key):
    def search(a, b):
        for i in range(a.shape[0]):
            row, made = a[i:, ::-1].imag, a[i] + b[0, 0]
            if i == 2:
                break
        row[1:] = -1
        return type(made)

    expected, found = (np.arange(48, dtype="complex64").reshape(6, 8) for _ in range(2))
    for shares in (False, True):
        search(expected[key], expected if shares else expected + 1)
        assert cl.jit(search)(found[key], found if shares else found + 1) is np.ndarray
        assert_same(found, expected)


@pytest.mark.filterwarnings("ignore::clcore.array.PrecisionWarning")
def test_untouched_doubles_keep_their_precision_on_any_device():
    cl.jit(running_sum)(b := np.array([0.1, 0.0]))
    assert b[0] == 0.1


def test_equal_methods_and_closures_are_compiled_once(monkeypatch):
    class Spring:
        __stiffness = 2

        def force(self, x):
            return -self.__stiffness * x

        @cl.jit
        def run(self, a, function, mode, shift):
            def shifted(x, one=1):
                return x + shift + one

            for i in range(a.size):
                a[i] = self.force(a[i]) + function(a[i]) + shifted(i) + (mode == "on") + self.__stiffness

    compiled, specialize, spring = [], Compiled._specialize, Spring()
    monkeypatch.setattr(Compiled, "_specialize", lambda *given: compiled.append(1) or specialize(*given))

    def check(shift):
        compiled.clear()
        Spring.run(spring, found := xp.arange(3), spring.force, "".join("on"), shift)
        Spring.run.py_func(spring, expected := np.arange(3), spring.force, "on", shift)
        assert_same(found, expected)
        return len(compiled)

    assert (check(5) > 0, check(5), check(6) > 0) == (True, 0, True)
    Spring.force.__code__ = (lambda self, x: 7 * x).__code__
    assert check(6)


def test_threads_share_a_function():
    function = cl.jit(running_sum)

    def work(size):
        function(a := xp.ones(size, "int32" if size % 2 else "float32"))
        return float(a[-1])

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(1, 41))) == list(range(1, 41))


@pytest.mark.parametrize("as_gpu", [False, True])
def test_a_float32_sum_is_as_accurate_as_numpys(as_gpu, request):
    if as_gpu:
        request.getfixturevalue("gpu_schedules")

    @cl.jit
    def rows(a):
        for i in cl.prange(a.shape[0]):
            a[i, 0] = a[i].sum()

    rows(a := xp.full((2, 1 << 20), 0.1, "float32"))
    assert math.isclose(a[1, 0], float(np.float32(0.1)) * (1 << 20), rel_tol=1e-6)


def test_random_numbers_have_their_distributions():
    @cl.jit
    def draw(out, seed):
        for i in cl.prange(out.shape[1]):
            out[0, i] = cl.lang.random(seed, i, out.dtype)
            out[1, i] = cl.lang.standard_normal(seed + 1, i, out.dtype)
            out[2, i] = cl.lang.integers(seed + 2, i, 1, 7)

    draw(out := np.empty((3, 20_000), "float32"), 5)
    from scipy import stats

    assert stats.kstest(out[0], "uniform").pvalue > 0.01
    assert stats.kstest(out[1], "norm").pvalue > 0.01
    assert stats.chisquare(np.bincount(out[2].astype(int))[1:]).pvalue > 0.01


def test_a_python_int_takes_the_dtype_of_its_loop_if_it_fits():
    def checksum(data, total, least):
        for byte in data:
            total = total // 3 + byte
            if byte < least:
                least = byte
        return total, int(least)

    function, data = cl.jit(checksum), np.array([250, 251, 252, 7, 253], "uint8")
    for total, least in ((0, 1000), (255, 3), (5, -1), (0, 1000)):
        agree(checksum, data, total, least, jitted=function)


def test_floats_are_summed_in_pythons_order():
    def sums(out, v):
        total = 0.0
        for i in range(v.size):
            total += v[i]
        for i in range(v.size * (out.size > 0)):
            out[0] += v[i % v.size]
        if out.size:
            for x in v:
                out[0] -= x
        return total

    agree(sums, np.zeros(1, "float32"), np.resize(M, 3000).astype("float32"))
