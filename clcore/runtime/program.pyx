"""Programs: from source, files, binaries or SPIR-V, built whole or compiled in parts and linked."""

cimport cython

from clcore.runtime.cl cimport CL_PROGRAM_BINARIES, cl_device_id, cl_int, cl_program, cl_uint
from clcore.runtime.context cimport Context, as_context, children_of, pack_handles
from clcore.runtime.driver cimport check, failure
from clcore.runtime.handle cimport KERNEL, PROGRAM, Handle, alive, counters, same_context, end_use
from clcore.runtime.host cimport HostView, view_host
from clcore.runtime.kernel cimport Kernel, create_kernel
from clcore.runtime.stalls cimport await_lull

from pathlib import Path

import numpy as np

from clcore.runtime import log, nvidia
from clcore.runtime.errors import BuildError, Error, OutOfMemoryError, UnsupportedError
from clcore.runtime.info import ProgramInfo
from clcore.runtime.linker import require_linker
from clcore.runtime.build.signature import resolve_types
from clcore.runtime.build.source import Source, prepare, split_options

# Without this flag some drivers report no parameters. For a binary it must be given again.
cdef str ARGUMENT_INFO = "-cl-kernel-arg-info"
cdef tuple SPIRV_MAGIC = (b"\x03\x02\x23\x07", b"\x07\x23\x02\x03")


@cython.no_gc_clear
cdef class Program(Handle, ProgramInfo):
    """Program(context, source, *, options=(), defines=None, include_dirs=())

    Builds OpenCL C for the context's devices, or raises BuildError.
    """

    cdef dict kernels  # They do not refer back: each retains the driver's program itself.
    cdef list sources
    cdef dict signatures, known_types
    cdef object cached_log

    def __cinit__(self):
        self.kind = PROGRAM
        self.kernels, self.signatures, self.known_types, self.sources = {}, {}, {}, []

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
        return link_parts(as_context(context), list(parts), flags)

    @staticmethod
    def _from_sources(Context context, list sources):
        cdef Program self = Program.__new__(Program)
        if len(sources) > 1:
            return link_parts(context, [compile_part(context, source) for source in sources], [])
        create_from_source(self, context, sources[0])
        build(self, sources[0].options)
        return self

    cdef int attach(self) except -1:
        cdef Program twin
        cdef Kernel kernel
        # The driver may know less than another wrapper does, which came from the disk cache.
        for twin in children_of(self.owner, PROGRAM):
            if twin.ptr == self.ptr and twin.sources:
                self.sources, self.signatures = twin.sources, twin.signatures
                self.cached_log = twin.cached_log
                return 0
        for kernel in children_of(self.owner, KERNEL):
            if kernel.program_ptr == self.ptr and kernel.program_facts is not None:
                self.sources, self.signatures, self.cached_log = kernel.program_facts
                return 0
        if text := ProgramInfo.source.__get__(self):
            self.sources = [Source(text, self.build_info().options, False)]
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
        kernel._declare(self._parameters(kernel))
        kernel.program_facts = (self.sources, self.signatures, self.cached_log)
        earlier = self.kernels.get(name)  # Another thread may have been quicker.
        if earlier is None or earlier.released:
            self.kernels[name] = kernel
        return self.kernels[name]

    def _parameters(self, Kernel kernel):
        if kernel.name in self.signatures:
            return self.signatures[kernel.name]
        reported = kernel._reported_parameters()
        if reported is None and self.sources:  # It was built without asking for them.
            sources = self.sources
            if cannot_describe(self):
                sources = [nvidia.without_bare_kernels(source) for source in sources]
            with Program._from_sources(self.context, sources) as twin:
                reported = create_kernel(twin, kernel.name)._reported_parameters()
        if reported is not None:
            self.signatures[kernel.name] = resolve_types(
                reported, self.context, self.sources, self.known_types)
        return self.signatures.get(kernel.name)

    def release(self):
        Handle.release(self)
        self.kernels.clear()

    @property
    def source(self):
        """The text that was compiled, with its defines and includes. Empty if there was not just one."""
        alive(self)
        return self.sources[0].text if len(self.sources) == 1 else ""

    @property
    def log(self):
        """The compiler's output, such as warnings. Some drivers report progress here too."""
        alive(self)
        if self.cached_log is not None:
            return self.cached_log
        logs = [self.build_info(device).log.strip() for device in self.context.devices]
        output = "\n".join(dict.fromkeys(logs))
        return nvidia.with_users_lines(output, self.sources[0]) if len(self.sources) == 1 else output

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


cdef object read(path, options, defines, include_dirs):
    return prepare(path.read_bytes(), path, options, defines, include_dirs)


cdef build_source(Program program, Context context, source):
    from clcore.runtime.build import cache
    key = cache.key_for(source, context.members)
    entry = key and cache.load(key)
    if entry:
        try:
            create_from_binaries(program, context, entry.binaries)
            build(program, source.options)
        except Error:
            program.close()
        else:
            program.sources, program.signatures, program.cached_log = [source], entry.signatures, entry.log
            log.debug("source", "loaded from the cache:\n%s", source.text)
            return
    create_from_source(program, context, source)
    build(program, source.options)
    if key:
        try:
            names = program.kernel_names
            signatures = {name: program._parameters(create_kernel(program, name)) for name in names}
            binaries, output = program.binaries, program.log
        except Error:
            return
        if all(binaries) and None not in signatures.values():
            cache.store(key, cache.Entry(binaries, signatures, output))


cdef create_from_source(Program program, Context context, source):
    log.debug("source", "building with options %r:\n%s", source.options, source.text)
    encoded = source.text.encode(errors="replace")
    cdef const char *text = encoded
    cdef size_t size = len(encoded)
    cdef cl_int status
    alive(context)
    cdef void *created = context.api.clCreateProgramWithSource(context.ptr, 1, &text, &size, &status)
    check(status, "clCreateProgramWithSource")
    program.adopt(created, context)
    program.sources = [source]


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
    is_nvidia = program.context.devices[0].platform._is_nvidia
    return is_nvidia and any(map(nvidia.has_bare_kernel, program.sources))


cdef build(Program program, str options, bint part=False):
    encoded = (options if cannot_describe(program) else f"{options} {ARGUMENT_INFO}").strip().encode()
    cdef const char *flags = encoded
    cdef cl_int status
    if not part:
        require_linker(program.context.devices[0])
        await_lull(program.api, program.context_ptr)
    alive(program)
    counters.builds += 1
    program.in_use += 1
    with nogil:
        if part:
            status = program.api.clCompileProgram(program.ptr, 0, NULL, flags, 0, NULL, NULL, NULL, NULL)
        else:
            status = program.api.clBuildProgram(program.ptr, 0, NULL, flags, NULL, NULL)
    end_use(program)
    if status:
        raise build_failure(program, status, "clCompileProgram" if part else "clBuildProgram", options)


cdef Program compile_part(Context context, source):
    cdef Program program = Program.__new__(Program)
    create_from_source(program, context, source)
    build(program, source.options, True)
    return program


cdef Program link_parts(Context context, list parts, list options):
    cdef Program program = Program.__new__(Program)
    cdef Program part
    if not parts or not all([isinstance(each, Program) for each in parts]):
        raise TypeError(f"link() takes a list of Programs from Program.compile(); got {parts!r}")
    require_linker(context.members[0])
    await_lull(context.api, context.ptr)
    for part in parts:
        same_context(part, context, "a part to link")
        program.sources += part.sources
    if context.members[0].platform._is_pocl:  # No option of a link by the standard, but PoCL needs it again.
        options = [*options, ARGUMENT_INFO]
    encoded, packed = " ".join(options).encode(), pack_handles(parts)
    cdef const char *flags = encoded
    cdef const cl_program *handles = <const cl_program *><char *>packed
    cdef cl_uint count = len(parts)
    cdef cl_int status
    cdef void *created
    counters.builds += 1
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
    if status:
        raise build_failure(program, status, "clLinkProgram", " ".join(options))
    return program


cdef object build_failure(Program program, cl_int status, str call, str options):
    """The exception, with the log. The program is released, since a traceback could keep it for long."""
    try:
        output = program.log if program.live else ""
    finally:
        program.close()
    error = failure(status, call, (f"The options were {options!r}." if options else "") + f"\n{output}")
    return error if isinstance(error, OutOfMemoryError) else BuildError(str(error), status, call, output)
