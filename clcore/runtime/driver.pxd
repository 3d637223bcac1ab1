from clcore.runtime.cl cimport cl_int, clcore_api

ctypedef struct Process:
    bint forked  # This is a child of a process that had loaded a driver.
    bint detached  # Forked or exiting: destructors leave the driver alone.
    bint log_launches, log_memory

cdef Process process

cdef int entry_index(str name) except -1
cdef const clcore_api *api_for(size_t handle) except NULL
cdef object failure(cl_int status, str call, str detail=*)
cdef int refuse_fork() except -1


cdef inline int check(cl_int status, str call) except -1:
    if status:
        raise failure(status, call)
    return 0
