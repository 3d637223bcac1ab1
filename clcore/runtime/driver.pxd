from clcore.runtime.cl cimport CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, cl_int, clcore_api

ctypedef struct Process:
    bint forked  # This is a child of a process that had loaded a driver.
    bint detached  # The process is forked or exiting, so destructors must not call the driver.
    bint log_launches, log_memory
    # Events that the program itself may have to end. While there are any, waiting could deadlock.
    Py_ssize_t pending_user_events

cdef Process process

cdef int entry_index(str name) except -1
cdef const clcore_api *api_for(size_t handle) except NULL
cdef object failure(cl_int status, str call, str detail=*)
cdef int refuse_fork() except -1
cdef void skip_exit_handlers() noexcept


cdef inline bint is_out_of_memory(cl_int status) noexcept:
    return status == CL_MEM_OBJECT_ALLOCATION_FAILURE or status == CL_OUT_OF_HOST_MEMORY


cdef inline int check(cl_int status, str call) except -1:
    if status:
        raise failure(status, call)
    return 0
