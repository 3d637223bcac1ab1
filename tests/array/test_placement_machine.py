"""A state machine that compares clcore with NumPy while arrays move between the host and the device."""

import threading

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

import clcore as cl
import clcore.array as xp
from clcore.array.core.engine import set_small_elements
from clcore.array.core.placement import set_wait_cost
from tests.runtime.seeded import seeded

SIDE = 4
VIEWS = ["a.T", "a[::-1]", "a[..., 1:]", "a[0, ...]", "a[...]", "a[..., :1]"]
VALUES = [
    "a + b",
    "a * 3",
    "a.copy()",
    "np.where(a > b, a, 1)",
    "a.sum(0, 'int32', keepdims=True)",
    "a[[0, -1]]",
]
WRITES = [
    "a += b", "a[...] = b", "a[1:] = a[:-1]", "a[0] = 7", "a[(0,) * a.ndim] += b[(-1,) * b.ndim]",
    "a[[0]] = 5", "a[a > b] = 2", "np.add.at(a, [0, 0], 1)", "for i in range(len(a)): a[i] -= a[i - 1] + 1",
]  # fmt: skip
READS = ["a.tolist()", "int(a[(0,) * a.ndim])", "[x.tolist() for x in a]", "int(a.max())"]
SOURCE = "kernel void bump(global int *a, global const int *b) { a[get_global_id(0)] += b[0]; }"
places = st.integers(0, 7)


class Machine(RuleBasedStateMachine):
    """Each entry of `pairs` is a NumPy array and the clcore array that must equal it."""

    def __init__(self, bump):
        super().__init__()
        self.bump = bump
        hosts = [np.arange(SIDE**2, dtype="int32").reshape(SIDE, SIDE) - 5, np.arange(SIDE, dtype="int32")]
        self.pairs = [(host, xp.array(host)) for host in hosts]

    @initialize(elements=st.sampled_from([1, SIDE, SIDE**2]), cost=st.sampled_from([0, 10, 100]))
    def choose_thresholds(self, elements, cost):
        set_small_elements(elements)
        set_wait_cost(cost)

    def pair(self, place):
        return self.pairs[place % len(self.pairs)]

    def run(self, code, first, second, function=eval):
        """Gives both results, or None if the shapes do not suit the code."""
        (a, x), (b, y) = self.pair(first), self.pair(second)
        try:
            expected = function(code, {"np": np, "a": a, "b": b})
        except (ValueError, IndexError, TypeError):
            return None
        return expected, function(code, {"np": xp, "a": x, "b": y})

    @rule(code=st.sampled_from(VIEWS + VALUES), first=places, second=places)
    def make(self, code, first, second):
        pair = self.run(code, first, second)
        if pair and pair[0].ndim and pair[0].size:
            self.pairs.append(pair)

    @rule(code=st.sampled_from(WRITES), first=places, second=places)
    def write(self, code, first, second):
        self.run(code, first, second, exec)

    @rule(code=st.sampled_from(WRITES), first=places, second=places)
    def write_on_the_device(self, code, first, second):
        with xp.device_only():
            self.run(code, first, second, exec)

    @rule(code=st.sampled_from(READS), place=places)
    def read(self, code, place):
        expected, found = self.run(code, place, place)
        assert found == expected

    @rule(place=places)
    def drop(self, place):
        if len(self.pairs) > 2:
            np.testing.assert_array_equal(*self.pairs.pop(place % len(self.pairs)))

    @rule(first=places, second=places)
    def launch(self, first, second):
        (a, x), (b, y) = self.pair(first), self.pair(second)
        if x.base is None and not np.may_share_memory(a, b):
            self.bump(x.queue, x.size, None, x, y)
            a += b.flat[0]

    @rule(place=places)
    def share_through_dlpack(self, place):
        a, x = self.pair(place)
        self.pairs.append((a[...], xp.from_dlpack(x, copy=False)))

    @rule(place=places, turns=st.integers(1, 20))
    def update_from_two_threads(self, place, turns):
        """One thread reads the array all the while that the other adds to its first element."""
        a, x = self.pair(place)
        first, seen = (0,) * a.ndim, []
        reader = threading.Thread(target=lambda: seen.extend(int((x + 0)[first]) for _ in range(turns)))
        reader.start()
        for _ in range(turns):
            x[first] += 1
        reader.join()
        steps = (np.array(seen, "int32") - a[first]).tolist()
        assert len(steps) == turns
        assert [0, *steps, turns] == sorted([0, *steps, turns])
        a[first] += np.int32(turns)

    def teardown(self):
        pairs, self.pairs = self.pairs, []
        for expected, found in pairs:
            np.testing.assert_array_equal(xp.to_numpy(found), expected, strict=True)


@pytest.mark.filterwarnings("ignore:overflow encountered")
@pytest.mark.parametrize("examples", [12, pytest.param(150, marks=pytest.mark.thorough)])
def test_arrays_equal_numpy_s_wherever_they_are(examples):
    chosen = settings(seeded, max_examples=examples, stateful_step_count=30)
    before, elements, cost = cl.stats(), set_small_elements(1), set_wait_cost(0)
    try:
        with xp.device_only(False), cl.Program(xp.get_queue().context, SOURCE).kernel("bump") as bump:
            run_state_machine_as_test(lambda: Machine(bump), settings=chosen)
    finally:
        set_small_elements(elements)
        set_wait_cost(cost)
    assert cl.stats().host_ops > before.host_ops + examples
    assert cl.stats().device_ops > before.device_ops + examples
