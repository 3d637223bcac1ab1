from clcore.array.core.engine cimport Engine
from clcore.array.core.walker cimport Walker

cdef enum:
    MOST_RETAINED = 4  # How many arrays of one size pending work may keep alive.

cdef list holders_over_budget(Engine engine)
cdef list all_holders(Engine engine)
cdef list earlier_results(Walker walker)
cdef bint forget_reuse(Walker walker) noexcept
cdef bint forget_all_reuse(Walker walker) noexcept
