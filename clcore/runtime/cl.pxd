# The OpenCL API of include/clcore_cl.h, for Cython. Every handle is a void pointer here, since one
# base class holds them all; the C compiler still checks each call against the header.

from libc.stdint cimport int32_t, intptr_t, uint32_t, uint64_t


cdef extern from "clcore_cl.h" nogil:
    ctypedef int32_t cl_int
    ctypedef uint32_t cl_uint
    ctypedef uint64_t cl_ulong
    ctypedef void *cl_device_id
    ctypedef void *cl_mem
    ctypedef void *cl_program
    ctypedef void *cl_event
    ctypedef void *clcore_on_event
    ctypedef void *clcore_on_memory

    ctypedef struct cl_image_format:
        cl_uint image_channel_order, image_channel_data_type

    ctypedef struct cl_image_desc:
        cl_uint image_type
        size_t image_width, image_height, image_depth, image_array_size, image_row_pitch, image_slice_pitch
        cl_uint num_mip_levels, num_samples
        cl_mem buffer

    enum:
        CL_COMPLETE, CL_DEVICE_NOT_FOUND, CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_RESOURCES
        CL_OUT_OF_HOST_MEMORY, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, CL_KERNEL_ARG_INFO_NOT_AVAILABLE
        CL_INVALID_BUFFER_SIZE, CL_PLATFORM_VERSION, CL_CONTEXT_PLATFORM, CL_DEVICE_PARTITION_EQUALLY
        CL_DEVICE_PARTITION_BY_COUNTS, CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN, CL_QUEUE_CONTEXT
        CL_MEM_CONTEXT, CL_SAMPLER_CONTEXT, CL_PROGRAM_CONTEXT, CL_PROGRAM_BINARIES
        CL_KERNEL_CONTEXT, CL_KERNEL_EXEC_INFO_SVM_PTRS, CL_EVENT_COMMAND_EXECUTION_STATUS
        CL_EVENT_CONTEXT, CL_BUFFER_CREATE_TYPE_REGION, CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE
        CL_KERNEL_LOCAL_MEM_SIZE
        CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CL_QUEUE_PROFILING_ENABLE, CL_MEM_READ_WRITE, CL_MEM_READ_ONLY
        CL_MEM_USE_HOST_PTR, CL_MEM_ALLOC_HOST_PTR, CL_MEM_COPY_HOST_PTR, CL_MEM_SVM_FINE_GRAIN_BUFFER
        CL_MEM_SVM_ATOMICS, CL_MAP_READ, CL_MAP_WRITE, CL_MAP_WRITE_INVALIDATE_REGION
        CL_MIGRATE_MEM_OBJECT_HOST, CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, CL_QUEUED, CL_MEM_SIZE

    # The clGet*Info, clRetain* and clRelease* families are reached by name too: see handle.pyx.
    ctypedef struct clcore_api:
        int major, minor

        cl_int clGetPlatformInfo(void *, cl_uint, size_t, void *, size_t *) nogil
        cl_int clGetDeviceIDs(void *, cl_ulong, cl_uint, cl_device_id *, cl_uint *) nogil
        cl_int clCreateSubDevices(void *, const intptr_t *, cl_uint, cl_device_id *, cl_uint *) nogil
        cl_int clGetDeviceAndHostTimer(void *, cl_ulong *, cl_ulong *) nogil

        void *clCreateContext(const intptr_t *, cl_uint, const cl_device_id *, void *, void *, cl_int *) nogil
        cl_int clRetainContext(void *) nogil
        cl_int clReleaseContext(void *) nogil
        void *clCreateCommandQueue(void *, void *, cl_ulong, cl_int *) nogil
        cl_int clRetainCommandQueue(void *) nogil
        cl_int clReleaseCommandQueue(void *) nogil
        cl_int clFlush(void *) nogil
        cl_int clFinish(void *) nogil

        void *clCreateBuffer(void *, cl_ulong, size_t, void *, cl_int *) nogil
        void *clCreateSubBuffer(void *, cl_ulong, cl_uint, const void *, cl_int *) nogil
        cl_int clRetainMemObject(void *) nogil
        cl_int clReleaseMemObject(void *) nogil
        cl_int clGetMemObjectInfo(void *, cl_uint, size_t, void *, size_t *) nogil
        cl_int clSetMemObjectDestructorCallback(void *, clcore_on_memory, void *) nogil
        void *clCreateImage(
            void *, cl_ulong, const cl_image_format *, const cl_image_desc *, void *, cl_int *) nogil
        cl_int clGetSupportedImageFormats(
            void *, cl_ulong, cl_uint, cl_uint, cl_image_format *, cl_uint *) nogil
        void *clCreateSampler(void *, cl_uint, cl_uint, cl_uint, cl_int *) nogil
        void *clCreatePipe(void *, cl_ulong, cl_uint, cl_uint, const intptr_t *, cl_int *) nogil
        void *clSVMAlloc(void *, cl_ulong, size_t, cl_uint) nogil
        void clSVMFree(void *, void *) nogil

        void *clCreateProgramWithSource(void *, cl_uint, const char **, const size_t *, cl_int *) nogil
        void *clCreateProgramWithBinary(
            void *, cl_uint, const cl_device_id *, const size_t *, const unsigned char **, cl_int *,
            cl_int *) nogil
        void *clCreateProgramWithIL(void *, const void *, size_t, cl_int *) nogil
        cl_int clSetProgramSpecializationConstant(void *, cl_uint, size_t, const void *) nogil
        cl_int clRetainProgram(void *) nogil
        cl_int clReleaseProgram(void *) nogil
        cl_int clBuildProgram(void *, cl_uint, const cl_device_id *, const char *, void *, void *) nogil
        cl_int clCompileProgram(
            void *, cl_uint, const cl_device_id *, const char *, cl_uint, void *, void *, void *,
            void *) nogil
        void *clLinkProgram(
            void *, cl_uint, const cl_device_id *, const char *, cl_uint, const cl_program *, void *, void *,
            cl_int *) nogil
        cl_int clGetProgramInfo(void *, cl_uint, size_t, void *, size_t *) nogil

        void *clCreateKernel(void *, const char *, cl_int *) nogil
        cl_int clReleaseKernel(void *) nogil
        cl_int clSetKernelArg(void *, cl_uint, size_t, const void *) nogil
        cl_int clSetKernelArgSVMPointer(void *, cl_uint, const void *) nogil
        cl_int clSetKernelExecInfo(void *, cl_uint, size_t, const void *) nogil
        cl_int clGetKernelInfo(void *, cl_uint, size_t, void *, size_t *) nogil
        cl_int clGetKernelWorkGroupInfo(void *, void *, cl_uint, size_t, void *, size_t *) nogil
        cl_int clGetKernelSubGroupInfo(
            void *, void *, cl_uint, size_t, const void *, size_t, void *, size_t *) nogil

        void *clCreateUserEvent(void *, cl_int *) nogil
        cl_int clSetUserEventStatus(void *, cl_int) nogil
        cl_int clRetainEvent(void *) nogil
        cl_int clReleaseEvent(void *) nogil
        cl_int clWaitForEvents(cl_uint, const cl_event *) nogil
        cl_int clGetEventInfo(void *, cl_uint, size_t, void *, size_t *) nogil
        cl_int clSetEventCallback(void *, cl_int, clcore_on_event, void *) nogil

        cl_int clEnqueueNDRangeKernel(
            void *, void *, cl_uint, const size_t *, const size_t *, const size_t *,
            cl_uint, const cl_event *, cl_event *) nogil
        cl_int clEnqueueMarkerWithWaitList(void *, cl_uint, const cl_event *, cl_event *) nogil
        cl_int clEnqueueBarrierWithWaitList(void *, cl_uint, const cl_event *, cl_event *) nogil
        cl_int clEnqueueReadBuffer(
            void *, void *, cl_uint, size_t, size_t, void *, cl_uint, const cl_event *, cl_event *) nogil
        cl_int clEnqueueWriteBuffer(
            void *, void *, cl_uint, size_t, size_t, const void *, cl_uint, const cl_event *,
            cl_event *) nogil
        cl_int clEnqueueCopyBuffer(
            void *, void *, void *, size_t, size_t, size_t, cl_uint, const cl_event *, cl_event *) nogil
        cl_int clEnqueueFillBuffer(
            void *, void *, const void *, size_t, size_t, size_t, cl_uint, const cl_event *, cl_event *) nogil
        cl_int clEnqueueReadBufferRect(
            void *, void *, cl_uint, const size_t *, const size_t *, const size_t *,
            size_t, size_t, size_t, size_t, void *, cl_uint, const cl_event *, cl_event *) nogil
        cl_int clEnqueueWriteBufferRect(
            void *, void *, cl_uint, const size_t *, const size_t *, const size_t *,
            size_t, size_t, size_t, size_t, const void *, cl_uint, const cl_event *, cl_event *) nogil
        cl_int clEnqueueCopyBufferRect(
            void *, void *, void *, const size_t *, const size_t *, const size_t *,
            size_t, size_t, size_t, size_t, cl_uint, const cl_event *, cl_event *) nogil
        void *clEnqueueMapBuffer(
            void *, void *, cl_uint, cl_ulong, size_t, size_t, cl_uint, const cl_event *, cl_event *,
            cl_int *) nogil
        cl_int clEnqueueUnmapMemObject(void *, void *, void *, cl_uint, const cl_event *, cl_event *) nogil
        cl_int clEnqueueMigrateMemObjects(
            void *, cl_uint, const cl_mem *, cl_ulong, cl_uint, const cl_event *, cl_event *) nogil
        cl_int clEnqueueReadImage(
            void *, void *, cl_uint, const size_t *, const size_t *, size_t, size_t, void *,
            cl_uint, const cl_event *, cl_event *) nogil
        cl_int clEnqueueWriteImage(
            void *, void *, cl_uint, const size_t *, const size_t *, size_t, size_t, const void *,
            cl_uint, const cl_event *, cl_event *) nogil
        cl_int clEnqueueCopyImage(
            void *, void *, void *, const size_t *, const size_t *, const size_t *,
            cl_uint, const cl_event *, cl_event *) nogil
        cl_int clEnqueueCopyImageToBuffer(
            void *, void *, void *, const size_t *, const size_t *, size_t,
            cl_uint, const cl_event *, cl_event *) nogil
        cl_int clEnqueueCopyBufferToImage(
            void *, void *, void *, size_t, const size_t *, const size_t *,
            cl_uint, const cl_event *, cl_event *) nogil
        cl_int clEnqueueFillImage(
            void *, void *, const void *, const size_t *, const size_t *,
            cl_uint, const cl_event *, cl_event *) nogil
        cl_int clEnqueueSVMMemcpy(
            void *, cl_uint, void *, const void *, size_t, cl_uint, const cl_event *, cl_event *) nogil
        cl_int clEnqueueSVMMemFill(
            void *, void *, const void *, size_t, size_t, cl_uint, const cl_event *, cl_event *) nogil
        cl_int clEnqueueSVMMap(
            void *, cl_uint, cl_ulong, void *, size_t, cl_uint, const cl_event *, cl_event *) nogil
        cl_int clEnqueueSVMUnmap(void *, void *, cl_uint, const cl_event *, cl_event *) nogil
