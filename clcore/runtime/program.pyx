"""Programs: from source, files, binaries or SPIR-V, built whole or compiled in parts and linked."""

cimport cython

from clcore.runtime.cl cimport CL_PROGRAM_BINARIES, cl_device_id, cl_int, cl_program, cl_uint
from clcore.runtime.context cimport Context, as_context, children_of, pack_handles
from clcore.runtime.driver cimport check, failure
from clcore.runtime.handle cimport (
    KERNEL, PROGRAM, Handle, alive, counters, end_use, same_context, wrapper_classes,
)
from clcore.runtime.host cimport HostView, view_host
from clcore.runtime.kernel cimport Kernel, create_kernel
from clcore.runtime.memory cimport Buffer
from clcore.runtime.queue cimport Queue
from clcore.runtime.quirks.deferred_frees cimport wait_until_idle

from pathlib import Path
from time import perf_counter_ns

import numpy as np

from clcore.runtime import causes, log
from clcore.runtime.build.description import Description
from clcore.runtime.build.source import Source, driver_options, prepare, split_options
from clcore.runtime.enums import DeviceType
from clcore.runtime.errors import BuildError, Error, OutOfMemoryError, UnsupportedError
from clcore.runtime.info import ProgramInfo
from clcore.runtime.quirks import large_buffers
from clcore.runtime.quirks.compiler import has_bare_kernel, with_users_lines, without_bare_kernels
from clcore.runtime.quirks.linker import require_linker

# Without this flag some drivers report no parameters. For a binary it must be given again.
cdef str ARGUMENT_INFO = "-cl-kernel-arg-info"
cdef tuple SPIRV_MAGIC = (b"\x03\x02\x23\x07", b"\x07\x23\x02\x03")


@cython.no_gc_clear
cdef class Program(Handle, ProgramInfo):
    """Program(context, source, *, options=(), defines=None, include_dirs=())

    Builds OpenCL C for the context's devices, or raises BuildError.
    """

    cdef dict kernels  # There is no cycle, since a kernel retains the driver's program and not this object.
    cdef object description

    def __cinit__(self):
        self.kind = PROGRAM
        self.kernels, self.description = {}, Description(run_probe)

    def __init__(self, context, source, *, options=(), defines=None, include_dirs=()):
        build_source(self, as_context(context), prepare(source, None, options, defines, include_dirs))

    @staticmethod
    def from_file(context, path, *, options=(), defines=None, include_dirs=()):
        """Build a file. Its includes are looked for beside it, and then in include_dirs."""
        cdef Program self = Program.__new__(Program)
        build_source(self, as_context(context), read(Path(path), options, defines, include_dirs))
        return self

    @staticmethod
    def from_binaries(context, binaries, *, options=()):
        """Load what `binaries` gave: one for each of the context's devices."""
        cdef Program self = Program.__new__(Program)
        listed = [binaries] if isinstance(binaries, (bytes, bytearray)) else list(binaries)
        create_from_binaries(self, as_context(context), listed)
        build(self, " ".join(split_options(options)))
        return self

    @staticmethod
    def from_il(context, il, *, options=(), constants=None):
        """Build SPIR-V. `constants` maps the numbers of specialization constants to NumPy scalars."""
        cdef Program self = Program.__new__(Program)
        cdef Context owner = as_context(context)
        cdef HostView data = view_host(il, False)
        cdef cl_int status
        for device in owner.members:
            if device._api_version < (2, 1) or not device.il_version:
                raise UnsupportedError(f"{device.name} does not support SPIR-V")
        if bytes(memoryview(il).cast("B")[:4]) not in SPIRV_MAGIC or data.view.len % 4:
            raise ValueError("il must be a SPIR-V module: 32-bit words, of which the first is 0x07230203")
        alive(owner)
        cdef void *created = owner.api.clCreateProgramWithIL(owner.ptr, data.view.buf, data.view.len, &status)
        if status:
            raise failure(status, "clCreateProgramWithIL", f"The device takes {device.il_version}.")
        self.adopt(created, owner)
        for number, value in (constants or {}).items():
            if not isinstance(value, np.generic):
                raise TypeError(f"constant {number} must be a NumPy scalar; got {type(value).__name__}")
            data = view_host(np.asarray(value), False)
            alive(self)
            check(self.api.clSetProgramSpecializationConstant(self.ptr, number, data.view.len, data.view.buf),
                  "clSetProgramSpecializationConstant")
        build(self, " ".join(split_options(options)))
        return self

    @staticmethod
    def compile(context, source, *, options=(), defines=None, include_dirs=()):
        """Compile source, or the file at a Path, into a part for link()."""
        if isinstance(source, Path):
            return compile_part(as_context(context), read(source, options, defines, include_dirs))
        return compile_part(as_context(context), prepare(source, None, options, defines, include_dirs))

    @staticmethod
    def link(context, parts, *, options=(), bint library=False):
        """Link compiled parts into a program or, with library=True, into a part for another link()."""
        flags = split_options(options) + ["-create-library"] * library
        cdef Program self = link_parts(as_context(context), list(parts), flags)
        if not library and any([source.digest != "" for source in self.description.sources]):
            read_signatures(self, None)  # A probe must see the headers before they change.
        return self

    cdef int attach(self) except -1:
        cdef Program other
        cdef Kernel kernel
        # Another wrapper may know more than the driver does, if it came from the disk cache.
        for other in children_of(self.owner, PROGRAM):
            if other.ptr == self.ptr and other.description.sources:
                self.description = other.description
                return 0
        for kernel in children_of(self.owner, KERNEL):
            if kernel.program_ptr == self.ptr and kernel.description is not None:
                self.description = kernel.description
                return 0
        if text := ProgramInfo.source.__get__(self):
            source = Source(text.removeprefix("\ufeff"), self.build_info().options, digest=None)
            self.description.sources, self.description.text = [source], text
        return 0

    def kernel(self, str name not None):
        """The kernel of this name: the same object each time."""
        cdef Kernel kernel = self.kernels.get(name)
        if kernel is not None and kernel.live:
            return kernel
        names = self.kernel_names
        if name not in names:
            raise ValueError(f"the program has no kernel {name!r}; it has {', '.join(names) or 'none'}")
        kernel = create_kernel(self, name)
        self._describe(kernel)
        earlier = self.kernels.get(name)  # Another thread may have been quicker.
        if earlier is None or earlier.released:
            self.kernels[name] = kernel
        return self.kernels[name]

    def _describe(self, Kernel kernel):
        if kernel.name not in self.description.signatures:
            read_signatures(self, kernel)
        kernel._declare(self.description.signatures.get(kernel.name), self.description)
        kernel.description = self.description

    def release(self):
        """Free this object now. Kernels that the caller still holds stay usable."""
        Handle.release(self)
        self.kernels.clear()

    @property
    def source(self):
        """The text that was compiled, with its defines. It is empty unless there was just one."""
        alive(self)
        sources = self.description.sources
        return self.description.text or (sources[0].text if len(sources) == 1 else "")

    @property
    def log(self):
        """The compiler's output, such as warnings. Some drivers report progress here too."""
        alive(self)
        if self.description.log is not None:
            return self.description.log
        logs = [self.build_info(device).log.strip() for device in self.context.devices]
        output = "\n".join(dict.fromkeys(logs))
        for alias, folder in self.description.aliases.items():
            output = output.replace(alias, f"{folder}/")
        sources = self.description.sources
        needs_lines = len(sources) == 1 and self.context._quirks.ignores_line_directives
        return with_users_lines(output, sources[0]) if needs_lines else output

    @property
    def binaries(self):
        """The built code, one bytes object for each device."""
        blocks = [np.zeros(size, np.uint8) for size in self.binary_sizes]
        addresses = np.array([block.ctypes.data for block in blocks], np.uintp).tobytes()
        alive(self)
        check(self.api.clGetProgramInfo(
            self.ptr, CL_PROGRAM_BINARIES, len(addresses), <char *>addresses, NULL), "clGetProgramInfo")
        return tuple([block.tobytes() for block in blocks])

    cdef str describe(self):
        kind = self.build_info().binary_type.name
        return f"with {', '.join(self.kernel_names) or 'no kernels'}" if kind == "EXECUTABLE" else kind


wrapper_classes["Program"] = Program
globals()["Kernel"] = Kernel  # `clcore.Kernel` comes from here, so that Program is registered with it.


cdef object read(path, options, defines, include_dirs):
    return prepare(path.read_bytes(), path, options, defines, include_dirs)


cdef build_source(Program program, Context context, source):
    """Build through the disk cache."""
    from clcore.runtime.build import cache
    description = program.description
    key = cache.key_for(source, context.members)
    entry = key and cache.load(key)
    if entry:
        try:
            create_from_binaries(program, context, entry.binaries)
            build(program, source.flags)
        except Error:
            program.close()
        else:
            description.sources, description.signatures = [source], entry.signatures
            description.log, description.is_probed = entry.log, entry.is_probed
            log.debug("source", "loaded from the cache:\n%s", source.text)
            return
    build_text(program, context, source, False)
    if not key and source.digest == "":
        return
    try:
        if not source.suffix:  # Otherwise this is itself a probe.
            read_signatures(program, None)  # A probe must see the headers as this build did.
        if not key:
            return
        binaries, output, names = program.binaries, program.log, program.kernel_names
    except Error:
        return
    is_described = source.suffix or len(description.signatures) == len(names)
    if all(binaries) and is_described and not source.has_changed():
        cache.store(key, cache.Entry(binaries, description.signatures, output, description.is_probed))


cdef Program build_uncached(Context context, list sources):
    cdef Program program = Program.__new__(Program)
    if len(sources) > 1:
        return link_parts(context, [compile_part(context, source) for source in sources], [])
    build_text(program, context, sources[0], False)
    return program


cdef read_signatures(Program program, Kernel wanted):
    """Describe all the kernels at once, so that one probe serves them. Only `wanted` must succeed."""
    description, reported = program.description, {}
    names = [name for name in program.kernel_names if name not in description.signatures]
    for name in names:
        if wanted is not None and name == wanted.name:
            reported[name] = wanted._reported_parameters()
            continue
        try:
            reported[name] = create_kernel(program, name)._reported_parameters()
        except Error:  # It is raised again when that kernel is asked for.
            pass
    if None in reported.values() and description.sources:  # The build gave no argument info.
        sources = description.sources
        if cannot_describe(program):
            sources = [without_bare_kernels(source) for source in sources]
        with build_uncached(program.context, sources) as copy:
            for name in reported:
                is_bare = create_kernel(program, name).num_args == 0
                reported[name] = () if is_bare else create_kernel(copy, name)._reported_parameters()
    description.add(program.context, {name: each for name, each in reported.items() if each is not None})


def run_probe(Context context, list sources, dict answers, bint cached):
    """Build the sources, and have each kernel that `answers` names fill its array."""
    cdef Program program = Program.__new__(Program)
    if cached and len(sources) == 1:
        build_source(program, context, sources[0])
    else:
        program = build_uncached(context, sources)
    with program, Queue(context) as queue:
        for name, answer in answers.items():
            with Buffer(context, answer.nbytes) as buffer, create_kernel(program, name) as kernel:
                kernel.declare("global uint *answer")(queue, 1, 1, buffer)
                queue.read(buffer, answer)


cdef build_text(Program program, Context context, source, bint part):
    with driver_options(source) as (options, aliases):
        log.debug("source", "building with options %r:\n%s", options, source.text)
        create_from_text(program, context, source.driver_text)
        program.description.sources, program.description.aliases = [source], aliases
        build(program, options, part)


cdef create_from_text(Program program, Context context, str source):
    encoded = source.encode(errors="replace")
    cdef const char *text = encoded
    cdef size_t size = len(encoded)
    cdef cl_int status
    alive(context)
    cdef void *created = context.api.clCreateProgramWithSource(context.ptr, 1, &text, &size, &status)
    check(status, "clCreateProgramWithSource")
    program.adopt(created, context)


cdef create_from_binaries(Program program, Context context, list binaries):
    if len(binaries) != len(context.members):
        raise ValueError(f"the context has {len(context.members)} devices; got {len(binaries)} binaries")
    blocks = [np.frombuffer(binary, np.uint8) for binary in binaries]
    devices = pack_handles(context.members)
    sizes = np.array([block.size for block in blocks], np.uintp).tobytes()
    addresses = np.array([block.ctypes.data for block in blocks], np.uintp).tobytes()
    cdef cl_int status
    alive(context)
    cdef void *created = context.api.clCreateProgramWithBinary(
        context.ptr, len(blocks), <const cl_device_id *><char *>devices, <const size_t *><char *>sizes,
        <const unsigned char **><char *>addresses, NULL, &status)
    check(status, "clCreateProgramWithBinary")
    program.adopt(created, context)


cdef bint cannot_describe(Program program) except -1:
    """Whether asking for the kernels' parameters would break the build."""
    quirks, sources = program.context._quirks, program.description.sources
    return quirks.argument_info_needs_parameters and any(map(has_bare_kernel, sources))


cdef before_linking(Context context):
    if context._quirks.aborts_without_linker and context.members[0].type & DeviceType.CPU:
        require_linker(context.members[0].name)
    wait_until_idle(context.api, context.ptr)


cdef count_build(began):
    counters.builds += 1
    if causes.listeners:
        causes.note("builds", perf_counter_ns() - began)


cdef build(Program program, str options, bint part=False):
    if program.context._quirks.uses_large_buffers:
        options = f"{options} {large_buffers.BUILD_OPTION}"
    encoded = (options if cannot_describe(program) else f"{options} {ARGUMENT_INFO}").strip().encode()
    cdef const char *flags = encoded
    cdef cl_int status
    if not part:
        before_linking(program.context)
    alive(program)
    began = perf_counter_ns()
    program.in_use += 1
    with nogil:
        if part:
            status = program.api.clCompileProgram(program.ptr, 0, NULL, flags, 0, NULL, NULL, NULL, NULL)
        else:
            status = program.api.clBuildProgram(program.ptr, 0, NULL, flags, NULL, NULL)
    end_use(program)
    count_build(began)
    if status:
        raise build_failure(program, status, "clCompileProgram" if part else "clBuildProgram", options)


cdef Program compile_part(Context context, source):
    cdef Program program = Program.__new__(Program)
    build_text(program, context, source, True)
    return program


cdef Program link_parts(Context context, list parts, list options):
    cdef Program program = Program.__new__(Program)
    cdef Program part
    if not parts or not all([isinstance(each, Program) for each in parts]):
        raise TypeError(f"link() takes a list of Programs from Program.compile(); got {parts!r}")
    before_linking(context)
    for part in parts:
        same_context(part, context, "a part to link")
        program.description.sources += part.description.sources
    if context._quirks.link_needs_argument_info:
        options = [*options, ARGUMENT_INFO]
    if context._quirks.uses_large_buffers:
        options = [*options, large_buffers.BUILD_OPTION]
    encoded, packed = " ".join(options).encode(), pack_handles(parts)
    cdef const char *flags = encoded
    cdef const cl_program *handles = <const cl_program *><char *>packed
    cdef cl_uint count = len(parts)
    cdef cl_int status
    cdef void *created
    began = perf_counter_ns()
    held = [context, *parts]
    for handle in held:
        alive(handle)
    for handle in held:
        (<Handle>handle).in_use += 1
    with nogil:
        created = context.api.clLinkProgram(context.ptr, 0, NULL, flags, count, handles, NULL, NULL, &status)
    try:
        if created != NULL:
            program.adopt(created, context)
    finally:
        for handle in held:
            end_use(handle)
    count_build(began)
    if status:
        raise build_failure(program, status, "clLinkProgram", " ".join(options))
    return program


cdef object build_failure(Program program, cl_int status, str call, str options):
    """The exception, with the log. The program is released, since a traceback could keep it alive."""
    try:
        output = program.log if program.live else ""
    finally:
        program.close()
    error = failure(status, call, (f"The options were {options!r}." if options else "") + f"\n{output}")
    return error if isinstance(error, OutOfMemoryError) else BuildError(str(error), status, call, output)
