from libc.stdint cimport int64_t

from clcore.array.core.engine cimport MAX_RANK

# The signature of NumPy's inner loops: the operands' addresses, the count, their steps, and a context.
ctypedef void (*InnerLoop)(char **, const Py_ssize_t *, const Py_ssize_t *, void *) noexcept

ctypedef struct Loop:
    InnerLoop function
    void *context

# A nest of loops over some operands, the last of which is the result. Steps are in bytes.
ctypedef struct Nest:
    int rank, count
    char *data[4]
    Py_ssize_t extents[<int>MAX_RANK]
    Py_ssize_t steps[<int>MAX_RANK][4]

# The context of gather_loop().
ctypedef struct Table:
    char *data
    Py_ssize_t itemsize

# The context of staged_loop(): a ufunc's loop of one input, and the size of its results.
ctypedef struct Staging:
    Loop loop
    Py_ssize_t itemsize

# The context of product_loop(): NumPy's matmul loop, with room for the outer count and steps.
ctypedef struct Product:
    Loop loop
    Py_ssize_t extents[4]
    Py_ssize_t steps[9]


cdef void run_nest(Loop loop, Nest *nest) noexcept
cdef Loop numpy_loop(ufunc, tuple dtypes) except *
cdef int64_t load_integer(const char *source, int dtype) noexcept
cdef object python_number(char *source, int dtype)
cdef Loop copy_loop(Py_ssize_t itemsize) noexcept
cdef Loop cast_loop(int source, int target) noexcept
cdef Loop select_loop(Py_ssize_t itemsize) noexcept
cdef Loop index_loop() noexcept
cdef Loop gather_loop(Table *table) noexcept
cdef Loop staged_loop(Staging *staging) noexcept
cdef Loop product_loop(Product *product) noexcept
