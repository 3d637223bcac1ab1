from clcore.runtime.cl cimport cl_ulong
from clcore.runtime.handle cimport Handle, Kind


cdef class Context(Handle):
    cdef tuple members
    cdef size_t max_alloc
    cdef cl_ulong buffer_flags  # Added to the flags of every buffer that has no host memory of its own.
    cdef readonly object _quirks  # The platform's, as they were when this was made.
    cdef dict kept


cdef Context as_context(value)
cdef list children_of(Handle context, Kind kind)
cdef int reclaim(Handle user) except -1
cdef bytes pack_handles(handles)


cdef inline bint should_try(int *attempts, bint is_out_of_memory, Handle user) except -1:
    """The condition of a `while` loop around a driver call, with `attempts` at 0 before it.

    The body runs once. If memory ran out, it runs once more, after memory is reclaimed in `user`'s context.
    """
    attempts[0] += 1
    if attempts[0] == 2 and is_out_of_memory:
        reclaim(user)
        return True
    return attempts[0] == 1
