/* The part of the OpenCL ABI that clcore calls, declared here so that no SDK is needed to build.
 * Nothing is linked: each platform gets a table of entry points, filled at run time.
 * tests/test_abi.py compares this file with Khronos's headers. */
#ifndef CLCORE_CL_H
#define CLCORE_CL_H

#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#define CLCORE_CALL __stdcall
#else
#define CLCORE_CALL
#endif

typedef int32_t cl_int;
typedef uint32_t cl_uint;
typedef uint64_t cl_ulong;

typedef struct _cl_platform_id *cl_platform_id;
typedef struct _cl_device_id *cl_device_id;
typedef struct _cl_context *cl_context;
typedef struct _cl_command_queue *cl_command_queue;
typedef struct _cl_mem *cl_mem;
typedef struct _cl_sampler *cl_sampler;
typedef struct _cl_program *cl_program;
typedef struct _cl_kernel *cl_kernel;
typedef struct _cl_event *cl_event;

typedef struct _cl_image_format {
    cl_uint image_channel_order, image_channel_data_type;
} cl_image_format;

typedef struct _cl_image_desc {
    cl_uint image_type;
    size_t image_width, image_height, image_depth, image_array_size, image_row_pitch, image_slice_pitch;
    cl_uint num_mip_levels, num_samples;
    cl_mem buffer;
} cl_image_desc;

typedef void(CLCORE_CALL *clcore_on_context)(const char *, const void *, size_t, void *);
typedef void(CLCORE_CALL *clcore_on_program)(cl_program, void *);
typedef void(CLCORE_CALL *clcore_on_event)(cl_event, cl_int, void *);
typedef void(CLCORE_CALL *clcore_on_memory)(cl_mem, void *);

/* The constants that compiled code needs. The rest are rows of the Python tables in clcore/runtime. */
enum {
    CL_COMPLETE = 0,
    CL_QUEUED = 3,
    CL_DEVICE_NOT_FOUND = -1,
    CL_MEM_OBJECT_ALLOCATION_FAILURE = -4,
    CL_OUT_OF_RESOURCES = -5,
    CL_OUT_OF_HOST_MEMORY = -6,
    CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST = -14,
    CL_KERNEL_ARG_INFO_NOT_AVAILABLE = -19,
    CL_INVALID_BUFFER_SIZE = -61,
    CL_PLATFORM_VERSION = 0x0901,
    CL_CONTEXT_PLATFORM = 0x1084,
    CL_DEVICE_PARTITION_EQUALLY = 0x1086,
    CL_DEVICE_PARTITION_BY_COUNTS = 0x1087,
    CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN = 0x1088,
    CL_QUEUE_CONTEXT = 0x1090,
    CL_QUEUE_DEVICE = 0x1091,
    CL_MEM_SIZE = 0x1102,
    CL_MEM_CONTEXT = 0x1106,
    CL_SAMPLER_CONTEXT = 0x1151,
    CL_PROGRAM_CONTEXT = 0x1161,
    CL_PROGRAM_BINARIES = 0x1166,
    CL_KERNEL_CONTEXT = 0x1193,
    CL_KERNEL_PROGRAM = 0x1194,
    CL_KERNEL_LOCAL_MEM_SIZE = 0x11B2,
    CL_KERNEL_EXEC_INFO_SVM_PTRS = 0x11B6,
    CL_EVENT_COMMAND_EXECUTION_STATUS = 0x11D3,
    CL_EVENT_CONTEXT = 0x11D4,
    CL_BUFFER_CREATE_TYPE_REGION = 0x1220,
    CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE = 0x2033,
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE = 1,
    CL_QUEUE_PROFILING_ENABLE = 2,
    CL_MEM_READ_WRITE = 1,
    CL_MEM_READ_ONLY = 4,
    CL_MEM_USE_HOST_PTR = 8,
    CL_MEM_ALLOC_HOST_PTR = 16,
    CL_MEM_COPY_HOST_PTR = 32,
    CL_MEM_SVM_FINE_GRAIN_BUFFER = 1024,
    CL_MEM_SVM_ATOMICS = 2048,
    CL_MAP_READ = 1,
    CL_MAP_WRITE = 2,
    CL_MAP_WRITE_INVALIDATE_REGION = 4,
    CL_MIGRATE_MEM_OBJECT_HOST = 1,
    CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED = 2
};

/* Parameter lists that many calls end with. */
#define CLCORE_INFO cl_uint code, size_t size, void *value, size_t *needed
#define CLCORE_EVENTS cl_uint waits, const cl_event *wait_list, cl_event *event
#define CLCORE_RECT \
    const size_t *origin_a, const size_t *origin_b, const size_t *region, size_t row_a, size_t slice_a, \
        size_t row_b, size_t slice_b
#define CLCORE_DEVICES cl_uint count, const cl_device_id *devices
#define CLCORE_NOTIFY clcore_on_program notify, void *data

/* One row for each entry point: X(name, slot in an ICD's dispatch table, first OpenCL version times ten,
 * result type, how it reports failure, parameters). */
#define CLCORE_ENTRY_POINTS(X) \
    X(clGetPlatformInfo, 1, 10, cl_int, RETURNS, (cl_platform_id platform, CLCORE_INFO)) \
    X(clGetDeviceIDs, 2, 10, cl_int, RETURNS, \
      (cl_platform_id platform, cl_ulong type, cl_uint room, cl_device_id *devices, cl_uint *count)) \
    X(clGetDeviceInfo, 3, 10, cl_int, RETURNS, (cl_device_id device, CLCORE_INFO)) \
    X(clCreateSubDevices, 93, 12, cl_int, RETURNS, \
      (cl_device_id device, const intptr_t *properties, cl_uint room, cl_device_id *devices, cl_uint *count)) \
    X(clRetainDevice, 94, 12, cl_int, RETURNS, (cl_device_id device)) \
    X(clReleaseDevice, 95, 12, cl_int, RETURNS, (cl_device_id device)) \
    X(clGetDeviceAndHostTimer, 140, 21, cl_int, RETURNS, \
      (cl_device_id device, cl_ulong *device_time, cl_ulong *host_time)) \
    X(clCreateContext, 4, 10, cl_context, STORES, \
      (const intptr_t *properties, CLCORE_DEVICES, clcore_on_context notify, void *data, cl_int *status)) \
    X(clRetainContext, 6, 10, cl_int, RETURNS, (cl_context context)) \
    X(clReleaseContext, 7, 10, cl_int, RETURNS, (cl_context context)) \
    X(clGetContextInfo, 8, 10, cl_int, RETURNS, (cl_context context, CLCORE_INFO)) \
    X(clCreateCommandQueue, 9, 10, cl_command_queue, STORES, \
      (cl_context context, cl_device_id device, cl_ulong properties, cl_int *status)) \
    X(clRetainCommandQueue, 10, 10, cl_int, RETURNS, (cl_command_queue queue)) \
    X(clReleaseCommandQueue, 11, 10, cl_int, RETURNS, (cl_command_queue queue)) \
    X(clGetCommandQueueInfo, 12, 10, cl_int, RETURNS, (cl_command_queue queue, CLCORE_INFO)) \
    X(clFlush, 46, 10, cl_int, RETURNS, (cl_command_queue queue)) \
    X(clFinish, 47, 10, cl_int, RETURNS, (cl_command_queue queue)) \
    X(clCreateBuffer, 14, 10, cl_mem, STORES, \
      (cl_context context, cl_ulong flags, size_t size, void *host, cl_int *status)) \
    X(clCreateSubBuffer, 82, 11, cl_mem, STORES, \
      (cl_mem parent, cl_ulong flags, cl_uint type, const void *region, cl_int *status)) \
    X(clRetainMemObject, 17, 10, cl_int, RETURNS, (cl_mem memory)) \
    X(clReleaseMemObject, 18, 10, cl_int, RETURNS, (cl_mem memory)) \
    X(clGetMemObjectInfo, 20, 10, cl_int, RETURNS, (cl_mem memory, CLCORE_INFO)) \
    X(clSetMemObjectDestructorCallback, 83, 11, cl_int, RETURNS, \
      (cl_mem memory, clcore_on_memory notify, void *data)) \
    X(clCreateImage, 96, 12, cl_mem, STORES, \
      (cl_context context, cl_ulong flags, const cl_image_format *format, const cl_image_desc *description, \
       void *host, cl_int *status)) \
    X(clGetSupportedImageFormats, 19, 10, cl_int, RETURNS, \
      (cl_context context, cl_ulong flags, cl_uint type, cl_uint room, cl_image_format *formats, \
       cl_uint *count)) \
    X(clGetImageInfo, 21, 10, cl_int, RETURNS, (cl_mem image, CLCORE_INFO)) \
    X(clCreateSampler, 22, 10, cl_sampler, STORES, \
      (cl_context context, cl_uint normalized, cl_uint addressing, cl_uint filter, cl_int *status)) \
    X(clRetainSampler, 23, 10, cl_int, RETURNS, (cl_sampler sampler)) \
    X(clReleaseSampler, 24, 10, cl_int, RETURNS, (cl_sampler sampler)) \
    X(clGetSamplerInfo, 25, 10, cl_int, RETURNS, (cl_sampler sampler, CLCORE_INFO)) \
    X(clCreatePipe, 124, 20, cl_mem, STORES, \
      (cl_context context, cl_ulong flags, cl_uint packet_size, cl_uint packets, const intptr_t *properties, \
       cl_int *status)) \
    X(clGetPipeInfo, 125, 20, cl_int, RETURNS, (cl_mem pipe, CLCORE_INFO)) \
    X(clSVMAlloc, 126, 20, void *, GIVES_NULL, \
      (cl_context context, cl_ulong flags, size_t size, cl_uint alignment)) \
    X(clSVMFree, 127, 20, void, CANNOT, (cl_context context, void *address)) \
    X(clCreateProgramWithSource, 26, 10, cl_program, STORES, \
      (cl_context context, cl_uint count, const char **texts, const size_t *sizes, cl_int *status)) \
    X(clCreateProgramWithBinary, 27, 10, cl_program, STORES, \
      (cl_context context, CLCORE_DEVICES, const size_t *sizes, const unsigned char **binaries, \
       cl_int *statuses, cl_int *status)) \
    X(clCreateProgramWithIL, 138, 21, cl_program, STORES, \
      (cl_context context, const void *il, size_t size, cl_int *status)) \
    X(clSetProgramSpecializationConstant, 145, 22, cl_int, RETURNS, \
      (cl_program program, cl_uint id, size_t size, const void *value)) \
    X(clRetainProgram, 28, 10, cl_int, RETURNS, (cl_program program)) \
    X(clReleaseProgram, 29, 10, cl_int, RETURNS, (cl_program program)) \
    X(clBuildProgram, 30, 10, cl_int, RETURNS, \
      (cl_program program, CLCORE_DEVICES, const char *options, CLCORE_NOTIFY)) \
    X(clCompileProgram, 98, 12, cl_int, RETURNS, \
      (cl_program program, CLCORE_DEVICES, const char *options, cl_uint header_count, \
       const cl_program *headers, const char **names, CLCORE_NOTIFY)) \
    X(clLinkProgram, 99, 12, cl_program, STORES, \
      (cl_context context, CLCORE_DEVICES, const char *options, cl_uint part_count, const cl_program *parts, \
       CLCORE_NOTIFY, cl_int *status)) \
    X(clGetProgramInfo, 32, 10, cl_int, RETURNS, (cl_program program, CLCORE_INFO)) \
    X(clGetProgramBuildInfo, 33, 10, cl_int, RETURNS, (cl_program program, cl_device_id device, CLCORE_INFO)) \
    X(clCreateKernel, 34, 10, cl_kernel, STORES, (cl_program program, const char *name, cl_int *status)) \
    X(clRetainKernel, 36, 10, cl_int, RETURNS, (cl_kernel kernel)) \
    X(clReleaseKernel, 37, 10, cl_int, RETURNS, (cl_kernel kernel)) \
    X(clSetKernelArg, 38, 10, cl_int, RETURNS, \
      (cl_kernel kernel, cl_uint index, size_t size, const void *value)) \
    X(clSetKernelArgSVMPointer, 134, 20, cl_int, RETURNS, \
      (cl_kernel kernel, cl_uint index, const void *address)) \
    X(clSetKernelExecInfo, 135, 20, cl_int, RETURNS, \
      (cl_kernel kernel, cl_uint code, size_t size, const void *value)) \
    X(clGetKernelInfo, 39, 10, cl_int, RETURNS, (cl_kernel kernel, CLCORE_INFO)) \
    X(clGetKernelArgInfo, 101, 12, cl_int, RETURNS, (cl_kernel kernel, cl_uint index, CLCORE_INFO)) \
    X(clGetKernelWorkGroupInfo, 40, 10, cl_int, RETURNS, (cl_kernel kernel, cl_device_id device, CLCORE_INFO)) \
    X(clGetKernelSubGroupInfo, 142, 21, cl_int, RETURNS, \
      (cl_kernel kernel, cl_device_id device, cl_uint code, size_t input_size, const void *input, size_t size, \
       void *value, size_t *needed)) \
    X(clCreateUserEvent, 84, 11, cl_event, STORES, (cl_context context, cl_int *status)) \
    X(clSetUserEventStatus, 85, 11, cl_int, RETURNS, (cl_event event, cl_int state)) \
    X(clRetainEvent, 43, 10, cl_int, RETURNS, (cl_event event)) \
    X(clReleaseEvent, 44, 10, cl_int, RETURNS, (cl_event event)) \
    X(clWaitForEvents, 41, 10, cl_int, RETURNS, (cl_uint count, const cl_event *events)) \
    X(clGetEventInfo, 42, 10, cl_int, RETURNS, (cl_event event, CLCORE_INFO)) \
    X(clGetEventProfilingInfo, 45, 10, cl_int, RETURNS, (cl_event event, CLCORE_INFO)) \
    X(clSetEventCallback, 81, 11, cl_int, RETURNS, \
      (cl_event event, cl_int state, clcore_on_event notify, void *data)) \
    X(clEnqueueNDRangeKernel, 59, 10, cl_int, RETURNS, \
      (cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset, const size_t *total, \
       const size_t *group, CLCORE_EVENTS)) \
    X(clEnqueueMarkerWithWaitList, 105, 12, cl_int, RETURNS, (cl_command_queue queue, CLCORE_EVENTS)) \
    X(clEnqueueBarrierWithWaitList, 106, 12, cl_int, RETURNS, (cl_command_queue queue, CLCORE_EVENTS)) \
    X(clEnqueueReadBuffer, 48, 10, cl_int, RETURNS, \
      (cl_command_queue queue, cl_mem buffer, cl_uint blocking, size_t offset, size_t size, void *host, \
       CLCORE_EVENTS)) \
    X(clEnqueueWriteBuffer, 49, 10, cl_int, RETURNS, \
      (cl_command_queue queue, cl_mem buffer, cl_uint blocking, size_t offset, size_t size, const void *host, \
       CLCORE_EVENTS)) \
    X(clEnqueueCopyBuffer, 50, 10, cl_int, RETURNS, \
      (cl_command_queue queue, cl_mem source, cl_mem target, size_t source_offset, size_t target_offset, \
       size_t size, CLCORE_EVENTS)) \
    X(clEnqueueFillBuffer, 102, 12, cl_int, RETURNS, \
      (cl_command_queue queue, cl_mem buffer, const void *pattern, size_t pattern_size, size_t offset, \
       size_t size, CLCORE_EVENTS)) \
    X(clEnqueueReadBufferRect, 86, 11, cl_int, RETURNS, \
      (cl_command_queue queue, cl_mem buffer, cl_uint blocking, CLCORE_RECT, void *host, CLCORE_EVENTS)) \
    X(clEnqueueWriteBufferRect, 87, 11, cl_int, RETURNS, \
      (cl_command_queue queue, cl_mem buffer, cl_uint blocking, CLCORE_RECT, const void *host, CLCORE_EVENTS)) \
    X(clEnqueueCopyBufferRect, 88, 11, cl_int, RETURNS, \
      (cl_command_queue queue, cl_mem source, cl_mem target, CLCORE_RECT, CLCORE_EVENTS)) \
    X(clEnqueueMapBuffer, 56, 10, void *, STORES, \
      (cl_command_queue queue, cl_mem buffer, cl_uint blocking, cl_ulong flags, size_t offset, size_t size, \
       CLCORE_EVENTS, cl_int *status)) \
    X(clEnqueueUnmapMemObject, 58, 10, cl_int, RETURNS, \
      (cl_command_queue queue, cl_mem memory, void *address, CLCORE_EVENTS)) \
    X(clEnqueueMigrateMemObjects, 104, 12, cl_int, RETURNS, \
      (cl_command_queue queue, cl_uint count, const cl_mem *objects, cl_ulong flags, CLCORE_EVENTS)) \
    X(clEnqueueReadImage, 51, 10, cl_int, RETURNS, \
      (cl_command_queue queue, cl_mem image, cl_uint blocking, const size_t *origin, const size_t *region, \
       size_t row, size_t slice, void *host, CLCORE_EVENTS)) \
    X(clEnqueueWriteImage, 52, 10, cl_int, RETURNS, \
      (cl_command_queue queue, cl_mem image, cl_uint blocking, const size_t *origin, const size_t *region, \
       size_t row, size_t slice, const void *host, CLCORE_EVENTS)) \
    X(clEnqueueCopyImage, 53, 10, cl_int, RETURNS, \
      (cl_command_queue queue, cl_mem source, cl_mem target, const size_t *source_origin, \
       const size_t *target_origin, const size_t *region, CLCORE_EVENTS)) \
    X(clEnqueueCopyImageToBuffer, 54, 10, cl_int, RETURNS, \
      (cl_command_queue queue, cl_mem image, cl_mem buffer, const size_t *origin, const size_t *region, \
       size_t offset, CLCORE_EVENTS)) \
    X(clEnqueueCopyBufferToImage, 55, 10, cl_int, RETURNS, \
      (cl_command_queue queue, cl_mem buffer, cl_mem image, size_t offset, const size_t *origin, \
       const size_t *region, CLCORE_EVENTS)) \
    X(clEnqueueFillImage, 103, 12, cl_int, RETURNS, \
      (cl_command_queue queue, cl_mem image, const void *colour, const size_t *origin, const size_t *region, \
       CLCORE_EVENTS)) \
    X(clEnqueueSVMMemcpy, 129, 20, cl_int, RETURNS, \
      (cl_command_queue queue, cl_uint blocking, void *target, const void *source, size_t size, \
       CLCORE_EVENTS)) \
    X(clEnqueueSVMMemFill, 130, 20, cl_int, RETURNS, \
      (cl_command_queue queue, void *address, const void *pattern, size_t pattern_size, size_t size, \
       CLCORE_EVENTS)) \
    X(clEnqueueSVMMap, 131, 20, cl_int, RETURNS, \
      (cl_command_queue queue, cl_uint blocking, cl_ulong flags, void *address, size_t size, CLCORE_EVENTS)) \
    X(clEnqueueSVMUnmap, 132, 20, cl_int, RETURNS, (cl_command_queue queue, void *address, CLCORE_EVENTS))

#define CLCORE_FIELD(name, slot, since, result, failure, parameters) result(CLCORE_CALL *name) parameters;

/* The pointers come first and in the order of the rows, so that the table can also be read as an array. */
typedef struct {
    CLCORE_ENTRY_POINTS(CLCORE_FIELD)
    int major, minor;
} clcore_api;

#endif
