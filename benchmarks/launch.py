"""The cost of one launch of a 4-argument kernel over 64 items, beside C and PyOpenCL.

Every argument changes from one launch to the next. All contestants use the same queue, buffers and program.
"""

import numpy as np
import pyopencl

import clcore as cl
from c_loop import CLoop
from harness import Bench, Work, at_most, speedup

# The sums wrap around and never converge, so one lost launch or stale argument changes the result.
SOURCE = """
kernel void mix_in(global uint *total, global const uint *first, global const uint *second, float scale) {
    size_t i = get_global_id(0);
    total[i] += (uint)scale * first[i] + second[i];
}"""
SIZE = (64,)
TYPED = "PyOpenCL, declared types"


def arguments(buffers, count: int, number=float) -> list[tuple]:
    return [(*(buffers[(at + shift) % 3] for shift in range(3)), number(at % 7 + 1)) for at in range(count)]


class Launches:
    def __init__(self, bench: Bench) -> None:
        self.bench, self.queue = bench, bench.queue
        self.start = np.random.default_rng().integers(2**32, size=(3, *SIZE), dtype="uint32")
        self.buffers = [cl.Buffer.from_host(bench.context, row) for row in self.start]
        self.program = cl.Program(bench.context, SOURCE)
        self.kernel = self.program.kernel("mix_in")
        self.peer_queue = bench.pyopencl_queue()
        self.peer_buffers = [pyopencl.Buffer.from_int_ptr(buffer.int_ptr) for buffer in self.buffers]
        self.peer_kernel = pyopencl.Kernel(pyopencl.Program.from_int_ptr(self.program.int_ptr), "mix_in")
        self.peer_kernel.set_scalar_arg_dtypes([None, None, None, np.float32])

    def from_c(self, count: int, **options: bool) -> Work:
        rows = arguments(self.buffers, count, np.float32)
        return CLoop(self.queue, self.kernel, SIZE, SIZE, rows, **options)

    def contestants(self, count: int, finish_each: bool = False) -> dict[str, Work]:
        def loop(kernel, queue, buffers) -> Work:
            rows = arguments(buffers, count)

            def launch():
                for total, first, second, scale in rows:
                    kernel(queue, SIZE, SIZE, total, first, second, scale)

            def launch_and_finish():
                for total, first, second, scale in rows:
                    kernel(queue, SIZE, SIZE, total, first, second, scale)
                    queue.finish()

            return launch_and_finish if finish_each else launch

        return {
            "clcore": loop(self.kernel, self.queue, self.buffers),
            "C": self.from_c(count, finish_each=finish_each),
            TYPED: loop(self.peer_kernel, self.peer_queue, self.peer_buffers),
        }

    def replays(self, count: int) -> dict[str, Work]:
        recording = cl.Recording(self.queue)
        for row in arguments(self.buffers, count):
            recording.launch(self.kernel, SIZE, SIZE, *row)
        return {
            "clcore": recording.replay,
            "C": self.from_c(count),
            "C, arguments already set": self.from_c(count, preset=True),
        }

    def time(self, contestants: dict[str, Work], count: int, **options) -> dict[str, float]:
        times = self.bench.time(contestants, count=count, seconds=3, **options)
        expected, result = self.start.copy(), np.empty_like(self.start)
        for total, first, second, scale in arguments(expected, count, np.uint32):
            total += scale * first + second
        for name, work in contestants.items():
            for buffer, row in zip(self.buffers, self.start, strict=True):
                self.queue.write(buffer, row)
            work()
            for buffer, row in zip(self.buffers, result, strict=True):
                self.queue.read(buffer, row)
            np.testing.assert_array_equal(result, expected, err_msg=name)
        return times


def main() -> None:
    with Bench(__doc__) as bench:
        launches, finish = Launches(bench), bench.queue.finish
        times = launches.time(launches.contestants(500), 500, drain=finish)
        bench.report("launch, 500 and then a finish", times, {"C": at_most(1.1), TYPED: speedup(1)})
        times = launches.time(launches.contestants(500), 500, cleanup=finish)
        bench.report("launch, the host's time alone", times)
        times = launches.time(launches.contestants(100, finish_each=True), 100)
        bench.report("launch and finish", times, {"C": at_most(1.15)})
        times = launches.time(launches.replays(100), 100, drain=finish)
        bench.report("replay of 100, for each launch", times, dict.fromkeys(list(times)[1:], at_most(1.05)))


if __name__ == "__main__":
    main()
