from clcore.runtime.cl cimport cl_event, cl_uint
from clcore.runtime.handle cimport Handle
from clcore.runtime.sync.event_ref cimport EventRef


cdef EventRef user_event_behind(Handle queue, cl_uint count, const cl_event *waits)
