"""Runs a kernel on host arrays, on the device or in the interpreter."""

import numpy as np

import clcore as cl
from clcore import ir
from tests.ir.cases import mismatches


def on_device(queue, kernel, global_size, local_size, *args, **options):
    """The arguments after a launch."""
    sent = [cl.Buffer.from_host(queue.context, _bytes(x)) if isinstance(x, np.ndarray) else x for x in args]
    cl.compile(queue.context, kernel, **options)(queue, global_size, local_size, *sent)
    results = _copies(args)
    for buffer, result in zip(sent, results, strict=True):
        if isinstance(result, np.ndarray):
            queue.read(buffer, _bytes(result))
    return results


def interpreted(kernel, global_size, local_size, *args):
    results = _copies(args)
    ir.interpret(kernel, global_size, local_size, *results)
    return results


def assert_same(got, expected):
    """Two lists of arguments are equal bit for bit, but for the payloads of NaNs."""
    for number, (one, other) in enumerate(zip(got, expected, strict=True)):
        if isinstance(one, np.ndarray):
            wrong = mismatches(one, other)
            where = np.argwhere(wrong)[:5].tolist()
            assert not wrong.any(), f"argument {number} at {where}: {one[wrong][:5]}, not {other[wrong][:5]}"


def checked(queue, kernel, global_size, local_size, *args, **options):
    """The arguments after a launch, which the interpreter must agree with."""
    got = on_device(queue, kernel, global_size, local_size, *args, **options)
    assert_same(got, interpreted(kernel, global_size, local_size, *args))
    return got


def _copies(args):
    return [x.copy() if isinstance(x, np.ndarray) else x for x in args]


def _bytes(array):
    return array.reshape(-1).view(np.uint8)


def check_case(queue, case, **options):
    """A case from kernels.py gives its answer on the device and in the interpreter."""
    got = checked(queue, *case.launch, **options)
    assert_same([got[number] for number in case.expected], case.expected.values())
