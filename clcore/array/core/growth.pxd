from clcore.array.core.nodes cimport Node

cdef enum:
    # A graph of this size is evaluated. It gets as long again if its arrays are so large that a cut would
    # cost much, and again if it ends in a large broadcast, to reach a reduction.
    USUAL_NODES = 64

cdef bint is_too_large(Node node, size_t large_bytes) except -1
