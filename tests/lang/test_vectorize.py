"""`vectorize` gives what Python gives for each element. test_ufunc.py has the ufunc's methods."""

import math

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from clcore import lang
from tests.array.comparing import launches, narrowed
from tests.lang.comparing import assert_same
from tests.lang.programs import BYTES, INTS, V, Z

COEFFICIENTS = (0.5, -2, 3.25)


def escape(c, limit):
    z = 0j
    for n in range(limit):
        z = z * z + c
        if abs(z) > 2:
            return n
    return limit


def collatz(n):
    n, steps = abs(n) + 1, 0
    while n != 1:
        n, steps = (3 * n + 1 if n % 2 else n // 2), steps + 1
    return steps


def horner(x, k):
    total = 0
    for coefficient in COEFFICIENTS:
        total = total * x + coefficient
    return total * COEFFICIENTS[k % 3]


def noisy(x, i):
    return x + lang.random(7, i, np.float32)


FUNCTIONS = {
    escape: (Z / 2, 30),
    collatz: (INTS,),
    horner: (V.astype("float32"), INTS),
    noisy: (V.astype("float32")[:9], INTS[:9]),
    (lambda a, b: a * 2 + b): (BYTES, 3),
    (lambda x: math.sqrt(x) if x > 0 else -1.0): (V.astype("float32"),),
}


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_each_element_is_pythons(function):
    arguments = list(map(narrowed, FUNCTIONS[function]))
    size = len(arguments[0])
    with np.errstate(all="ignore"):
        expected = [function(*[x[at] if np.ndim(x) else x for x in arguments]) for at in range(size)]
    assert_same(cl.vectorize(function)(*arguments), np.array(expected))


@pytest.mark.device_only
def test_it_fuses_with_the_ops_around_it():
    function, x = cl.vectorize(collatz), xp.asarray(INTS)
    assert launches(lambda: xp.evaluate(total := (function(x * 2) + 1).sum()) or total.item()) == 1
    assert (function(x * 2) + 1).sum() == sum(collatz(2 * n) + 1 for n in INTS)
    assert "steps" in function.source


def test_an_identity_gives_reductions_in_order():
    @cl.vectorize(identity=0)
    def last_nonzero(a, b):
        return b if b else a

    data = np.resize(INTS, 5000) * (np.arange(5000) % 700 < 3)
    expected = data[np.maximum.accumulate(np.where(data, np.arange(5000), 0))]
    assert_same(last_nonzero.accumulate(xp.asarray(data)), expected)
    assert last_nonzero.reduce(xp.asarray(data)) == expected[-1]
    assert last_nonzero.reduceat(xp.asarray(data), [0, 900, 1000]).tolist() == [
        expected[899],
        0,
        expected[-1],
    ]


def test_a_changed_closure_is_noticed():
    factor = 2
    function, x = cl.vectorize(lambda x: x * factor), xp.asarray(INTS)
    first = function(x)
    factor = 3
    assert_same([first, function(x)], [INTS * 2, INTS * 3])


def test_a_loop_can_call_it_on_numbers_and_slices():
    function = cl.vectorize(collatz)

    @cl.jit
    def twice(a):
        for i in range(2):
            a[i:] = function(a[i:]) + function(i)

    twice(a := INTS.copy())
    expected = [collatz(n) for n in INTS]
    assert a.tolist() == [expected[0], *[collatz(n) + 1 for n in expected[1:]]]


def test_a_python_int_must_fit_the_dtype_that_it_meets():
    add = cl.vectorize(lambda a, b: a + b)
    assert_same(add(BYTES, 255), BYTES + 255)
    with pytest.raises(OverflowError):
        add(BYTES, 300)


def test_its_checks_in_a_loop_apply_only_to_real_elements():
    letter = cl.vectorize(lambda code: COEFFICIENTS[code - 65] + COEFFICIENTS[67 - code])

    @cl.jit
    def rows(out, codes):
        for i in range(len(codes)):
            out[i] = letter(codes[i])

    rows(out := np.zeros((1, 2), "float32"), np.array([[65, 66]]))
    assert out.tolist() == [[3.75, -4]]


def _raises(x):
    raise ValueError


def _falls_through(x):
    if x > 0:
        return x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (_raises, "cannot raise"),
        (_falls_through, "on one path and None on another"),
        (lambda x: (x, x), "one number"),
        (lambda x: V[0] * x, "pass it as an operand"),
        (lambda x: np.zeros(3)[0], "Use a tuple"),
    ],
)
def test_what_it_cannot_do(function, message):
    with pytest.raises(lang.CompileError, match=message):
        cl.vectorize(function)(xp.ones(3, "float32"))
