from clcore.array.core cimport engine as settings
from clcore.array.core.engine cimport ITEMSIZES
from clcore.array.core.nodes cimport Node
from clcore.array.core.residence cimport is_private, written_on_host
from clcore.array.core.strided cimport Strided, holder, storage
from clcore.runtime.handle cimport counters


cdef inline char *host_address(Strided array) noexcept:
    return storage(array).data + array._offset * ITEMSIZES[array.code]


cdef inline bint is_on_host(Strided array) noexcept:
    return storage(array).data != NULL and settings.host_limit >= 0 and holder(array)._host_copies is None


cdef inline bint is_free_to_write(Strided array) noexcept:
    """Nothing pending reads the array, and no thread is evaluating."""
    cdef Node node = storage(array)
    return array._writeable and node.readers == NULL and node.engine.holder == 0 and is_private(node)


cdef inline int note_write(Strided array) except -1:
    holder(array)._is_blank = False
    counters.host_ops += 1
    written_on_host(storage(array))
    return 0


cdef Strided get_element(Strided array, key)
cdef bint set_element(Strided array, key, value) except -1
cdef Strided get_selection(Strided array, key)
cdef bint set_selection(Strided array, key, value) except -1
