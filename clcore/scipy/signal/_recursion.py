"""A cascade of recursive sections in the transposed direct form II, parallel along time.

With few channels, each is cut into blocks. A first pass finds the state that each block leaves from a state
of zero. The filter is linear, so the true state after a block is that plus a matrix times the true state
before it, and a scan joins them. A second pass then filters each block from its true state.

The matrix multiplies the rounding errors of the states, and is huge while a sharp filter rings. So blocks are
made long enough for its powers to be small, and a filter for which no length will do runs in sequence.
"""

from __future__ import annotations

import decimal
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

import clcore.array as xp
from clcore import lang
from clcore.array import Array
from clcore.scipy.signal._arguments import beside

_LANES, _STRETCH = 8, 48  # The blocks that a core filters side by side, and the samples of each at a time.
_GROUP = 64
_SHORTEST = 144  # Blocks are this times a power of two, which spreads them over the cache.
_RADIX, _LEVELS = 16, 4  # A step of the scan joins `_RADIX` states.
_MOST_STATES, _MOST_GAIN = 32, 4


def _advance(state: Any, taps: Any, value: Any) -> Any:
    """Pass one sample through the sections. `taps[s]` holds b and a, and `state[s]` the delays."""
    order = state.shape[1]
    for section in range(state.shape[0]):
        result = state[section, 0] + taps[section, 0, 0] * value
        for k in range(1, order):
            state[section, k - 1] = (
                state[section, k] + taps[section, 0, k] * value - taps[section, 1, k] * result
            )
        state[section, order - 1] = taps[section, 0, order] * value - taps[section, 1, order] * result
        value = result
    return value


@lru_cache(64)
def _kernels(sections: int, order: int, samples: int) -> tuple[Any, Any]:
    """For a core and for a GPU. The sizes are constants, so that the states can stay in registers.

    `x` and `y` have the axes (channel, block, time), and `y` may be None. `states` is updated in place.
    A GPU's group passes `samples` of each of its blocks through local memory at a time.
    """

    @lang.kernel(local_size=1, boundscheck=False)
    def filter_on_a_core(y: Any, x: Any, states: Any, taps: Any) -> None:
        first, blocks = lang.global_id(0) * _LANES, x.shape[1]
        state = lang.private_array((sections, order, _LANES), states.dtype)
        tile = lang.private_array((_STRETCH, _LANES), states.dtype)
        count = min(_LANES, x.shape[0] * blocks - first)
        state[:] = 0
        tile[:] = 0
        for lane in range(count):
            channel, block = divmod(first + lane, blocks)
            state[:, :, lane] = states[channel, block]
        for start in range(0, x.shape[2], _STRETCH):
            length = min(_STRETCH, x.shape[2] - start)
            for lane in range(count):
                channel, block = divmod(first + lane, blocks)
                for t in range(length):
                    tile[t, lane] = x[channel, block, start + t]
            for t in range(length):
                for lane in range(_LANES):
                    tile[t, lane] = _advance(state[:, :, lane], taps, tile[t, lane])
            if y is not None:
                for lane in range(count):
                    channel, block = divmod(first + lane, blocks)
                    for t in range(length):
                        y[channel, block, start + t] = tile[t, lane]
        for lane in range(count):
            channel, block = divmod(first + lane, blocks)
            states[channel, block] = state[:, :, lane]

    @lang.kernel(local_size=_GROUP, boundscheck=False)
    def filter_in_a_group(y: Any, x: Any, states: Any, taps: Any) -> None:
        me, first, blocks = lang.local_id(0), lang.group_id(0) * _GROUP, x.shape[1]
        state = lang.private_array((sections, order), states.dtype)
        tile = lang.local_array((_GROUP, samples + 1), states.dtype)
        count = min(_GROUP, x.shape[0] * blocks - first)
        own = divmod(first + me, blocks)
        places = lang.local_array((_GROUP, 2), "int64")
        places[me] = own
        if me < count:
            state[:] = states[own]
        lang.barrier()
        for start in range(0, x.shape[2], samples):
            length, column = min(samples, x.shape[2] - start), me % samples
            for turn in range(samples):  # Neighbours read neighbouring samples.
                line = turn * (_GROUP // samples) + me // samples
                if line < count and column < length:
                    tile[line, column] = x[places[line, 0], places[line, 1], start + column]
            lang.barrier()
            if me < count:
                for t in range(length):
                    tile[me, t] = _advance(state, taps, tile[me, t])
            lang.barrier()
            if y is not None:
                for turn in range(samples):
                    line = turn * (_GROUP // samples) + me // samples
                    if line < count and column < length:
                        y[places[line, 0], places[line, 1], start + column] = tile[line, column]
        if me < count:
            for section in range(sections):
                for k in range(order):
                    states[own][section, k] = state[section, k]

    return filter_on_a_core, filter_in_a_group


@lang.kernel
def _join(joined: Any, states: Any, powers: Any, stride: Any) -> None:
    """A step of the scan. `powers[k]` carries a state over `k * stride` blocks."""
    line, i = divmod(lang.global_id(0), states.shape[2])
    channel, block = divmod(line, states.shape[1])
    total = states[channel, block, i]
    for k in range(1, min(_RADIX, block // stride + 1)):
        for j in range(states.shape[2]):
            total += powers[k, i, j] * states[channel, block - k * stride, j]
    joined[channel, block, i] = total


def _transition(taps: NDArray[Any]) -> Any:
    """The matrix that takes the state over one sample of zero, in decimals. A complex one is made real."""
    sections, order = len(taps), taps.shape[2] - 1
    parts = 2 if taps.dtype.kind == "c" else 1
    exact: Any = np.frompyfunc(decimal.Decimal, 1, 1)
    # Each coefficient becomes the matrix that multiplies a real and an imaginary part by it.
    real, imag = taps.real.astype(float), taps.imag.astype(float)
    factors = exact(np.array([[real, -imag], [imag, real]]).transpose(2, 3, 4, 0, 1)[..., :parts, :parts])
    size = sections * order * parts
    old = exact(np.eye(size)).reshape(sections, order, parts, size)
    new, value = np.zeros_like(old), 0 * old[0, 0]
    for section, (b, a) in enumerate(factors):
        result = old[section, 0] + b[0] @ value
        new[section, :-1] = old[section, 1:]
        new[section] += b[1:] @ value - a[1:] @ result
        value = result
    return new.reshape(size, size)


@lru_cache(64)
def _blocking(data: bytes, dtype: np.dtype[Any], shape: tuple[int, ...], least: int, most: int) -> Any:
    """The shortest safe length of a block in a range, and the scan's matrices. None if there is none.

    Squaring the transition cancels as many digits as the filter's ringing is high, so it is done in decimals.
    """
    taps = np.frombuffer(data, dtype).reshape(shape)
    if not np.isfinite(taps).all():
        return None
    with decimal.localcontext(decimal.Context(prec=90, traps=[])), np.errstate(all="ignore"):
        length, matrix = least, np.linalg.matrix_power(_transition(taps), least)
        while length <= most:
            step = matrix.astype(float)
            step = step[::2, ::2] + 1j * step[1::2, ::2] if dtype.kind == "c" else step
            levels = []
            for _ in range(_LEVELS):
                powers = [np.eye(len(step))]
                for _ in range(_RADIX):
                    powers.append(powers[-1] @ step)
                levels.append(powers[:-1])
                step = powers[-1]
            if abs(np.array(levels)).max() <= _MOST_GAIN:
                return length, np.array(levels)
            length, matrix = 2 * length, matrix @ matrix
    return None


def _plan(taps: NDArray[Any], x: Array) -> Any:
    """How to cut the channels into enough blocks to fill the device, or None if they should stay whole."""
    machine, (channels, length) = x._engine.planner.machine, x.shape
    wanted = min(
        machine.compute_units * (1024 if machine.is_gpu else 4 * _LANES) // channels, _RADIX**_LEVELS - 2
    )
    is_full = wanted < (4 if machine.is_gpu else 12)  # Two passes must be repaid.
    if is_full or length < 4 * _SHORTEST or len(taps) * (taps.shape[2] - 1) > _MOST_STATES:
        return None
    least = _SHORTEST << (length // (wanted * _SHORTEST)).bit_length()
    return _blocking(taps.tobytes(), taps.dtype, taps.shape, least, 1 << (length // 6).bit_length())


def _run(y: Array | None, x: Array, states: Array, taps: Array) -> None:
    machine = x._engine.planner.machine
    has_room = 20 * _GROUP * states.itemsize <= machine.local_mem_size
    on_a_core, in_a_group = _kernels(*states.shape[2:], 16 if has_room else 4)
    lines = x.shape[0] * x.shape[1]
    launch = in_a_group[lines] if machine.is_gpu else on_a_core[-(-lines // _LANES)]
    launch(y, x, states, taps)


def run_sections(taps: NDArray[Any], x: Array, state: Array) -> tuple[Array, Array]:
    """Filter the rows of `x`, and return the result and the final state.

    `taps` has the shape (sections, 2, order + 1), and `state` (channels, sections, order) and the
    result's dtype.
    """
    taps, y = taps.astype(state.dtype), xp.empty(x.shape, state.dtype, device=x.device)
    if not x.size:
        return y, state.copy()
    on_device, done, last = beside(y, taps), 0, state[:, None]
    if plan := _plan(taps, x):
        (length, levels), channels = plan, len(x)
        count = x.shape[1] // length
        done, powers = count * length, beside(y, levels)
        blocks, results = (each[:, :done].reshape(channels, count, length) for each in (x, y))
        states = xp.zeros((channels, count, *state.shape[1:]), state.dtype, device=x.device)
        states[:, 0] = state
        _run(None, blocks[:, :-1], states[:, 1:], on_device)
        flat = states.reshape(channels, count, -1)
        for level in range(_LEVELS):
            if _RADIX**level < count:
                flat, partial = xp.empty_like(flat), flat
                _join[flat.size](flat, partial, powers[level], _RADIX**level)
        states = flat.reshape(states.shape)
        _run(results, blocks, states, on_device)
        last = states[:, -1:]
    last = last.copy()
    if done < x.shape[1]:
        _run(y[:, None, done:], x[:, None, done:], last, on_device)
    return y, last[:, 0]
