"""Each array library behind one interface. A library's constructor raises `Absent` if it cannot take part."""

import ctypes
import ctypes.util
import importlib.metadata
import os
from functools import partial
from types import SimpleNamespace

import numpy as np

import clcore as cl
from workloads import HEAT_STEPS, laplacian


class Absent(Exception):
    """The library is not installed, or cannot reach the benchmark's device."""


def _imported(name):
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise Absent(str(error)) from None


def _need(condition, reason):
    if not condition:
        raise Absent(reason)


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


class Library:
    rows = None  # The workloads that it can express. None for all.
    is_baseline = False  # It computes nothing, so there is no result to check.

    def __init__(self, bench):
        self.xp, self.version = np, np.__version__

    def program(self, workload):
        """Return a function that takes uploaded inputs, and computes or at least enqueues the results."""
        return partial(workload.program, self.xp)

    def upload(self, array):
        return array

    def download(self, array):
        return np.asarray(array)

    def drain(self):
        """Wait for all that has been enqueued."""

    def cleanup(self):
        """Free the memory that the library caches for reuse."""


class Clcore(Library):
    def __init__(self, bench):
        self.xp, self.version = importlib.import_module("clcore.array"), cl.__version__
        self.xp.set_default_device(bench.queue)
        assert self.xp.get_queue().device == bench.device
        self.upload, self.drain, self.cleanup = self.xp.asarray, self.xp.synchronize, self.xp.get_pool().trim

    def program(self, workload):
        def run(*inputs):
            results = as_tuple(workload.program(self.xp, *inputs))
            self.xp.evaluate(*results)
            return results

        return run


class Unfused(Clcore):
    """clcore with a kernel for each op."""

    rows = ("chain", "softmax", "layer-norm", "heat", "black-scholes", "n-body", "k-means")

    def program(self, workload):
        return self.xp.eager()(super().program(workload))


class Copy(Library):
    """The driver's copy of one input, which measures the memory bandwidth."""

    rows, is_baseline = ("chain", "softmax", "layer-norm", "transpose"), True

    def __init__(self, bench):
        self.queue, self.drain, self.version = bench.queue, bench.queue.finish, bench.device.driver_version

    def upload(self, array):
        return cl.Buffer.from_host(self.queue.context, array), cl.Buffer(self.queue.context, array.nbytes)

    def program(self, workload):
        return lambda pair, *others: self.queue.copy(*pair, blocking=False)


class NumPy(Library):
    def __init__(self, bench):
        _need(not bench.is_gpu, "it runs on the CPU")
        super().__init__(bench)


class Numexpr(Library):
    rows = ("chain",)

    def __init__(self, bench):
        _need(not bench.is_gpu, "it runs on the CPU")
        self.numexpr = _imported("numexpr")
        self.version = self.numexpr.__version__

    def program(self, workload):
        return lambda a, b: self.numexpr.evaluate("(a * b + a) * 2 - exp(-b)", {"a": a, "b": b})


class CuPy(Library):
    def __init__(self, bench):
        _need(bench.device.summary.compute_capability, "it needs an NVIDIA GPU")
        self.xp = cupy = _imported("cupy")
        name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode()
        _need(name == bench.device.name, f"it got {name}")
        self.version, self.upload, self.download = cupy.__version__, cupy.asarray, cupy.asnumpy
        self.drain, self.cleanup = (
            cupy.cuda.Device().synchronize,
            cupy.get_default_memory_pool().free_all_blocks,
        )


class PyTorch(Library):
    """PyTorch in eager mode, with its own softmax and layer norm. On a GPU its products use cuBLAS."""

    def __init__(self, bench):
        self.torch = torch = _imported("torch")
        self.version, self.device = torch.__version__, "cuda" if bench.is_gpu else "cpu"
        if bench.is_gpu:
            _need(torch.cuda.is_available(), "it has no GPU")
            _need(torch.cuda.get_device_name() == bench.device.name, f"it got {torch.cuda.get_device_name()}")
            self.drain, self.cleanup = torch.cuda.synchronize, torch.cuda.empty_cache
        torch.set_float32_matmul_precision("highest")

        def reduction(function):
            return lambda a, axis=None, keepdims=False: function(a, axis, keepdims)

        self.xp = SimpleNamespace(
            **{name: getattr(torch, name) for name in ("abs", "exp", "log", "sqrt", "where")},
            **{name: reduction(getattr(torch, name)) for name in ("sum", "mean", "argmin")},
            max=reduction(torch.amax),
            copy=torch.clone,
            astype=torch.Tensor.to,
            ascontiguousarray=torch.Tensor.contiguous,
            cumsum=lambda a, axis: torch.cumsum(a, axis),
            sort=lambda a: torch.sort(a).values,
        )

    def program(self, workload):
        built_in = {
            "softmax": lambda a: a.softmax(1),
            "layer-norm": lambda a, *affine: self.torch.nn.functional.layer_norm(a, a.shape[1:], *affine),
        }
        return built_in.get(workload.name) or super().program(workload)

    def upload(self, array):
        if array.dtype.name == "bfloat16":
            return self.upload(array.view("int16")).view(self.torch.bfloat16)
        return self.torch.from_numpy(array).to(self.device)

    def download(self, tensor):
        return tensor.float().cpu().numpy()


class TorchCompile(PyTorch):
    rows = ("chain", "softmax", "layer-norm")

    def program(self, workload):
        return partial(self.torch.compile(workload.program, dynamic=False, fullgraph=True), self.xp)


class PyOpenCL(Library):
    """PyOpenCL's arrays with a pool. They cannot broadcast, reduce along an axis or use strided views."""

    rows = ("chain", "sum", "cumsum", "black-scholes")

    def __init__(self, bench):
        self.version = _imported("pyopencl").VERSION_TEXT
        array, math, tools = (_imported(f"pyopencl.{name}") for name in ("array", "clmath", "tools"))
        self.queue = bench.pyopencl_queue()
        pool = tools.MemoryPool(tools.ImmediateAllocator(self.queue))
        self.upload = partial(array.to_device, self.queue, allocator=pool)
        self.download, self.drain, self.cleanup = array.Array.get, self.queue.finish, pool.free_held
        self.xp = SimpleNamespace(
            abs=abs,
            exp=math.exp,
            log=math.log,
            sqrt=math.sqrt,
            where=array.if_positive,
            sum=array.sum,
            cumsum=lambda a, axis: array.cumsum(a),
        )


class CLBlast(Library):
    rows = ("matmul",)

    def __init__(self, bench):
        path = ctypes.util.find_library("clblast")
        _need(path, "its library was not found")
        self.blast, self.version, self.queue, self.drain = (
            ctypes.CDLL(path),
            path,
            bench.queue,
            bench.queue.finish,
        )
        self.products = {}
        self.cleanup = self.products.clear

    def upload(self, array):
        return SimpleNamespace(buffer=cl.Buffer.from_host(self.queue.context, array), shape=array.shape)

    def download(self, matrix):
        array = np.empty(matrix.shape, "float32")
        self.queue.read(matrix.buffer, array)
        return array

    def program(self, workload):
        size, pointer, row_major, plain = ctypes.c_size_t, ctypes.c_void_p, 101, 111

        def operand(matrix):
            return pointer(matrix.buffer.int_ptr), size(0), size(matrix.shape[1])

        def product(a, b):
            (m, k), n = a.shape, b.shape[1]
            if (m, n) not in self.products:
                self.products[m, n] = self.upload(np.zeros((m, n), "float32"))
            c, queue = self.products[m, n], ctypes.byref(pointer(self.queue.int_ptr))
            factors = ctypes.c_float(1), *operand(a), *operand(b), ctypes.c_float(0), *operand(c)
            sizes = size(m), size(n), size(k)
            if status := self.blast.CLBlastSgemm(row_major, plain, plain, *sizes, *factors, queue, None):
                raise RuntimeError(f"CLBlastSgemm gave {status}")
            return c

        return product


class Tinygrad(Library):
    """tinygrad's OpenCL back end with its JIT, untuned."""

    def __init__(self, bench):
        os.environ["DEV"] = "CL"
        self.tinygrad = tinygrad = _imported("tinygrad")
        try:
            # tinygrad would otherwise take the first platform.
            backend = importlib.import_module("tinygrad.runtime.ops_cl")
            backend.CLDevice.device_ids = [ctypes.cast(bench.device.int_ptr, backend.cl.cl_device_id)]
            device = tinygrad.Device["CL"]
        except Exception as error:
            raise Absent(f"it could not open the device: {error}") from None
        same = (device.device_name, device.driver_version) == (bench.device.name, bench.device.driver_version)
        _need(same, f"it got {device.device_name}")
        self.version = importlib.metadata.version("tinygrad")
        self.drain, self.cleanup, tensor = device.synchronize, device.allocator.free_cache, tinygrad.Tensor

        def reduction(name):
            return lambda a, axis=None, keepdims=False: getattr(a, name)(axis, keepdims)

        self.xp = SimpleNamespace(
            **{name: getattr(tensor, name) for name in ("abs", "exp", "log", "sqrt", "where", "cumsum")},
            **{name: reduction(name) for name in ("sum", "mean", "max", "argmin")},
            astype=tensor.cast,
            ascontiguousarray=tensor.contiguous,
            sort=lambda a: a.sort()[0],
        )

    def program(self, workload):
        def heat(u):  # This form avoids writes through views.
            for _ in range(HEAT_STEPS):
                u = (u + (0.2 * laplacian(u)).pad(((1, 1), (1, 1)))).contiguous()
            return u

        program = heat if workload.name == "heat" else super().program(workload)

        def run(*inputs):
            results = as_tuple(program(*inputs))
            self.tinygrad.Tensor.realize(*results)
            return results

        return self.tinygrad.TinyJit(run)

    def upload(self, array):
        if array.dtype.name == "bfloat16":
            return self.upload(array.view("int16")).bitcast("bfloat16").contiguous().realize()
        return self.tinygrad.Tensor(array).realize()

    def download(self, tensor):
        return tensor.float().numpy()


PEERS = {
    "unfused": Unfused,
    "copy": Copy,
    "NumPy": NumPy,
    "numexpr": Numexpr,
    "PyTorch": PyTorch,
    "torch.compile": TorchCompile,
    "CuPy": CuPy,
    "PyOpenCL": PyOpenCL,
    "CLBlast": CLBlast,
    "tinygrad": Tinygrad,
}


def peer_of(bench):
    """CuPy on a GPU that it can use, and otherwise NumPy."""
    if bench.is_gpu:
        try:
            cupy = CuPy(bench).xp
        except Absent as reason:
            print(f"NumPy is the peer, since CuPy is left out: {reason}")
        else:
            wait = cupy.cuda.Device().synchronize
            return SimpleNamespace(
                name="CuPy", xp=cupy, upload=cupy.asarray, download=cupy.asnumpy, wait=wait
            )
    return SimpleNamespace(name="NumPy", xp=np, upload=np.asarray, download=np.asarray, wait=lambda: None)
