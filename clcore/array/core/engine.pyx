"""What arrays share on one device: a queue, a pool, and the plans that have been made."""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident

from clcore.runtime.driver cimport refuse_fork
from clcore.runtime.handle cimport alive

import os
import threading

import numpy as np

from clcore.array.core.chains import Chains
from clcore.array.core.errors import HostOnlyError, PrecisionError
from clcore.array.core.precision import REMEDY, SINGLES, is_double, may_narrow
from clcore.ir import dtypes
from clcore.runtime.context import Context
from clcore.runtime.device import Device
from clcore.runtime.device_selection import choose_device, default_device

DTYPES = tuple([np.dtype(name) for name in (*dtypes.DTYPES, "complex64", "complex128")])
DTYPE_COUNT = len(DTYPES)
KIND_COUNT = DTYPE_COUNT + 3
for _code, _dtype in enumerate(DTYPES):
    ITEMSIZES[_code] = _dtype.itemsize
    KINDS[_code] = 0 if _dtype.itemsize == 2 and _dtype.kind not in "iu" else ord(_dtype.kind)
cdef dict CODES = {dtype: code for code, dtype in enumerate(DTYPES)}
BOOL_CODE, INT64_CODE, FLOAT64_CODE, COMPLEX64_CODE, COMPLEX128_CODE = [
    CODES[np.dtype(name)] for name in ("bool", "int64", "float64", "complex64", "complex128")]

eager = os.environ.get("CLCORE_EAGER", "") not in ("", "0")
cdef bint device_only = os.environ.get("CLCORE_DEVICE_ONLY", "") not in ("", "0")
cdef Py_ssize_t small_elements = 8192  # About here, a statement takes as long on the host as its launch does.
update_host_limit()

cdef dict engines = {}
cdef Engine default = None
cdef object registry_lock = threading.Lock()


@cython.final
cdef class Engine:
    def __init__(self, Queue queue, device):
        from clcore.compiler.planner import Planner
        summary = queue.device.summary
        self.queue = queue
        self.pool = Pool(queue)
        self.device = device
        self.planner = Planner(queue)
        self.chains = Chains()
        self.float64 = "float64" in summary.dtypes
        self.max_bytes = summary.max_alloc_size
        self.alignment_bytes = self.planner.machine.alignment_bytes

    cdef int lock(self) except -1:
        """Evaluation drops the GIL half-way, so it is for one thread at a time."""
        cdef unsigned long thread = <unsigned long>PyThread_get_thread_ident()
        alive(self.queue)
        if self.holder == thread:
            raise RuntimeError("a signal handler or finalizer cannot use the arrays that it interrupts")
        self.mutex.acquire()
        self.holder = thread
        return 0

    cdef void unlock(self) noexcept:
        self.holder = 0
        self.mutex.release()

    cdef int code_of(self, dtype) except -1:
        code = None if type(dtype) is list else CODES.get(dtype)
        if code is None:
            code = CODES.get(np.dtype(dtype).newbyteorder("="))
        if code is None:
            raise HostOnlyError(f"a device array holds booleans or numbers; got dtype {np.dtype(dtype)}")
        if not self.float64 and (code == FLOAT64_CODE or code == COMPLEX128_CODE):
            single = "float32" if code == FLOAT64_CODE else "complex64"
            raise PrecisionError(
                f"{self.queue.device.name} has no double precision, so no {DTYPES[code]}; use {single}. "
                f"To get that in its place, {REMEDY}")
        return code

    def dtype(self, dtype):
        """The dtype that a user's request gets on this device. Raises TypeError if there is none.

        Unlike code_of(), this may narrow a double, so it must not be used to describe existing bytes.
        """
        if not self.float64 and is_double(np.dtype(dtype)) and may_narrow(self, dtype):
            return SINGLES[np.dtype(dtype).newbyteorder("=")]
        return DTYPES[self.code_of(dtype)]

    def forget_plans(self):
        self.lock()
        self.plans = None
        self.unlock()


def engine_for(device=None):
    """The engine of a Device, of a name such as "gpu", of the user's own Queue, or the default."""
    global default
    refuse_fork()
    if device is None and default is not None and default.queue.live:
        return default
    chosen = default_device() if device is None else device
    if isinstance(chosen, str):
        chosen = choose_device(chosen)
    if not isinstance(chosen, (Device, Queue)):
        raise TypeError(f"device must be a Device, a Queue or a name like 'gpu'; got {type(device).__name__}")
    with registry_lock:
        for key in [key for key, each in engines.items() if each.queue.released]:
            del engines[key]
        engine = engines.get(chosen)
        if engine is None:
            # An array's own queue stands for its device.
            engine = next((each for each in engines.values() if each.queue == chosen), None)
        if engine is None:
            queue = chosen if isinstance(chosen, Queue) else Queue(Context(chosen))
            engine = engines[chosen] = Engine(queue, chosen)
        if device is None:
            default = engine
    return engine


def set_default_engine(Engine engine):
    """Where arrays go when no device is named. None leaves it to CLCORE_DEVICE. Gives the previous one."""
    global default
    previous, default = default, engine
    return previous


def all_engines():
    return [engine for engine in list(engines.values()) if not engine.queue.released]


def set_eager(bint value):
    """Gives the previous setting."""
    global eager
    previous, eager = eager, value
    update_host_limit()
    return previous


def set_device_only(bint value):
    """Gives the previous setting."""
    global device_only
    previous, device_only = device_only, value
    update_host_limit()
    return previous


def set_small_elements(Py_ssize_t count):
    """For tests and benchmarks. Gives the previous count."""
    global small_elements
    previous, small_elements = small_elements, count
    update_host_limit()
    return previous


cdef void update_host_limit() noexcept:
    global host_limit
    host_limit = -1 if eager or device_only else small_elements


def all_dtypes():
    return DTYPES
