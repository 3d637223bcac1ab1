/* An OpenCL library for tests, which forwards to a real driver. It can fail chosen calls, it counts
 * references, and it can emulate a small OpenCL 1.2 device or the faults of NVIDIA's driver.
 * __init__.py builds and controls it. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "clcore_cl.h"

enum { SMALL_GROUP_SIZE = 64, SMALL_LOCAL_BYTES = 8192 };
enum { BUILD_FAILURE = -11, NO_ARGUMENT_INFO = -19, INVALID_VALUE = -30, INVALID_WORK_GROUP_SIZE = -54 };

static clcore_api real;
static cl_int (*list_platforms)(cl_uint, cl_platform_id *, cl_uint *);
static int is_small, is_gpu, is_nvidia, is_intel_gpu, is_amd;

/* Of the calls whose names start with faulty_prefix, faulty_count fail, from number faulty_first on. */
char faulty_prefix[64];
char faulty_spared[64]; /* The names of calls that are not counted. */
long faulty_first, faulty_count;
cl_int faulty_status;
_Atomic long faulty_calls;
const char *faulty_failed;
/* Launches succeed and do nothing, and their events fail. */
int faulty_skips_launches;
/* The calls that would have stalled on NVIDIA's driver, since they came before this event had ended. */
cl_event faulty_running;
_Atomic long faulty_stalls;
/* As on NVIDIA, a write takes its bytes at once, unless it waits for a user event. */
int faulty_writes_early;
/* What the small device's compiler makes of a kernel: its own limit on work-items, the local memory that it
 * adds, and the required group size with which it spills registers. */
size_t faulty_kernel_group_size = SMALL_GROUP_SIZE, faulty_added_local_bytes, faulty_spilling_group_size;
/* The bytes of all reads, writes and copies of buffers. */
_Atomic long faulty_moved_bytes;

/* Intel's GPU driver, with a smaller limit: a larger buffer needs a flag, and its kernels a build option. */
enum { INTEL_BUFFER_LIMIT = 1 << 20, UNRESTRICTED_SIZE = 1 << 23, INVALID_BUFFER_SIZE = -61 };
_Atomic long faulty_narrow_builds; /* The builds without that option. */

/* References that the caller holds, by the noun of their clRetain and clRelease calls. */
#define NOUNS(X) X(Device) X(Context) X(CommandQueue) X(MemObject) X(Sampler) X(Program) X(Kernel) X(Event) X(SVM)
#define BALANCE(noun) _Atomic long faulty_held_##noun;
NOUNS(BALANCE)

__attribute__((constructor)) static void open_driver(void) {
    const char *path = getenv("FAULTY_DRIVER"), *kind = getenv("FAULTY_DEVICE");
    void *library = path ? dlopen(path, RTLD_NOW) : NULL;
    void *(*find)(const char *) = library ? dlsym(library, "clGetExtensionFunctionAddress") : NULL;
    list_platforms = find ? find("clIcdGetPlatformIDsKHR") : NULL;
    is_nvidia = getenv("FAULTY_NVIDIA") != NULL;
    is_intel_gpu = getenv("FAULTY_INTEL_GPU") != NULL;
    is_amd = getenv("FAULTY_AMD") != NULL;
    is_small = kind && *kind;
    is_gpu = is_small && !strcmp(kind, "gpu");
}

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *count) {
    cl_platform_id first;
    if (!list_platforms || list_platforms(1, &first, NULL)) return INVALID_VALUE;
    void **table = *(void ***)first;
#define FIND(name, slot, since, result, failure, parameters) real.name = table[slot];
    CLCORE_ENTRY_POINTS(FIND)
    return list_platforms(room, platforms, count);
}

static void stall(void) {
    cl_int state = 0;
    if (faulty_running)
        real.clGetEventInfo(faulty_running, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
    faulty_stalls += state > 0;
}

/* The status with which this call is to fail, or 0. */
static cl_int fault(const char *name, int since) {
    if (is_small && since > 12) {
        fprintf(stderr, "%s was called on OpenCL 1.2\n", name);
        abort();
    }
    if (strstr("clReleaseMemObject clReleaseProgram clReleaseContext clSVMFree clBuildProgram clLinkProgram", name))
        stall();
    /* A release that failed could be neither repeated nor reported. */
    if (!strncmp(name, "clRelease", 9) || !strcmp(name, "clSVMFree")) return 0;
    if (strncmp(name, faulty_prefix, strlen(faulty_prefix)) || strstr(faulty_spared, name)) return 0;
    long number = faulty_calls++;
    if (number < faulty_first || number - faulty_first >= faulty_count) return 0;
    faulty_failed = name;
    return faulty_status;
}

static cl_int answer(const void *data, size_t length, size_t size, void *value, size_t *needed) {
    if (needed) *needed = length;
    if (value && size < length) return INVALID_VALUE;
    if (value) memcpy(value, data, length);
    return 0;
}

#define ANSWER(type, ...) answer((type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}), size, value, needed)
#define ANSWER_TEXT(text) answer(text, strlen(text) + 1, size, value, needed)

static cl_int emulated_clGetPlatformInfo(cl_platform_id platform, CLCORE_INFO) {
    char version[1024];
    if (is_nvidia && code == 0x0902) return ANSWER_TEXT("NVIDIA CUDA");
    if (is_intel_gpu && code == 0x0902) return ANSWER_TEXT("Intel(R) OpenCL Graphics");
    if (!is_small || code != CL_PLATFORM_VERSION) return real.clGetPlatformInfo(platform, code, size, value, needed);
    cl_int status = real.clGetPlatformInfo(platform, code, sizeof version, version, NULL);
    memcpy(version, "OpenCL 1.2", 10);
    return status ? status : ANSWER_TEXT(version);
}

static cl_int emulated_clGetDeviceInfo(cl_device_id device, CLCORE_INFO) {
    if (is_intel_gpu && code == 0x1010) return ANSWER(cl_ulong, INTEL_BUFFER_LIMIT);
    if (is_amd && code == 0x102B) return ANSWER_TEXT("gfx1030");
    if (is_amd && code == 0x1030) return ANSWER_TEXT("cl_amd_device_attribute_query");
    if (is_amd && code == 0x4038) return ANSWER_TEXT("AMD Radeon RX 6800");
    switch (is_small ? code : 0) {
    case 0x1000: /* type */
        if (is_gpu) return ANSWER(cl_ulong, 4);
        break;
    case 0x1004: return ANSWER(size_t, SMALL_GROUP_SIZE);
    case 0x1005: return ANSWER(size_t, SMALL_GROUP_SIZE, SMALL_GROUP_SIZE, SMALL_GROUP_SIZE);
    case 0x100B: case 0x1034: case 0x103B: case 0x103C: /* vector widths of double and half */
    case 0x1016: /* image support */
        return ANSWER(cl_uint, 0);
    case 0x1017: return ANSWER(size_t, 1024); /* bytes of arguments */
    case 0x1023: return ANSWER(cl_ulong, SMALL_LOCAL_BYTES);
    case 0x102F: return ANSWER_TEXT("OpenCL 1.2 emulated");
    case 0x1030:
        return ANSWER_TEXT(
            "cl_khr_byte_addressable_store cl_khr_global_int32_base_atomics "
            "cl_khr_global_int32_extended_atomics cl_khr_local_int32_base_atomics "
            "cl_khr_local_int32_extended_atomics");
    case 0x1032: return ANSWER(cl_ulong, 0); /* double's capabilities */
    case 0x103D: return ANSWER_TEXT("OpenCL C 1.2 ");
    }
    return real.clGetDeviceInfo(device, code, size, value, needed);
}

static cl_ulong local_bytes_of(cl_kernel kernel) {
    cl_ulong bytes = 0;
    real.clGetKernelWorkGroupInfo(kernel, NULL, 0x11B2, sizeof bytes, &bytes, NULL);
    return bytes + faulty_added_local_bytes;
}

static cl_int emulated_clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, CLCORE_INFO) {
    if (is_small && code == 0x11B0) return ANSWER(size_t, faulty_kernel_group_size);
    if (is_small && code == 0x11B2) return ANSWER(cl_ulong, local_bytes_of(kernel));
    if (is_small && code == 0x11B4) { /* private memory */
        size_t required[3] = {0};
        real.clGetKernelWorkGroupInfo(kernel, device, 0x11B1, sizeof required, required, NULL);
        return ANSWER(cl_ulong, required[0] && required[0] == faulty_spilling_group_size ? 512 : 0);
    }
    if (is_small && code == 0x11B3) return ANSWER(size_t, 16); /* the preferred multiple */
    return real.clGetKernelWorkGroupInfo(kernel, device, code, size, value, needed);
}

static cl_mem emulated_clCreateBuffer(cl_context context, cl_ulong flags, size_t size, void *host, cl_int *status) {
    if (flags & CL_MEM_COPY_HOST_PTR) stall(); /* In truth at its first use. */
    if (is_intel_gpu && size > INTEL_BUFFER_LIMIT && !(flags & UNRESTRICTED_SIZE))
        return *status = INVALID_BUFFER_SIZE, NULL;
    return real.clCreateBuffer(context, is_intel_gpu ? flags & ~UNRESTRICTED_SIZE : flags, size, host, status);
}

static cl_int emulated_clEnqueueReadBuffer(
    cl_command_queue queue, cl_mem buffer, cl_uint blocking, size_t offset, size_t size, void *host, CLCORE_EVENTS) {
    faulty_moved_bytes += size;
    return real.clEnqueueReadBuffer(queue, buffer, blocking, offset, size, host, waits, wait_list, event);
}

static cl_int emulated_clEnqueueCopyBuffer(
    cl_command_queue queue, cl_mem source, cl_mem target, size_t from, size_t to, size_t size, CLCORE_EVENTS) {
    faulty_moved_bytes += size;
    return real.clEnqueueCopyBuffer(queue, source, target, from, to, size, waits, wait_list, event);
}

static cl_int emulated_clEnqueueWriteBuffer(
    cl_command_queue queue, cl_mem buffer, cl_uint blocking, size_t offset, size_t size, const void *host,
    CLCORE_EVENTS) {
    cl_uint type = 0;
    faulty_moved_bytes += size;
    if (faulty_writes_early && waits) real.clGetEventInfo(wait_list[0], 0x11D1, sizeof type, &type, NULL);
    if (faulty_writes_early && type != 0x1204) host = memcpy(malloc(size), host, size);
    return real.clEnqueueWriteBuffer(queue, buffer, blocking, offset, size, host, waits, wait_list, event);
}

/* Whether a setting is present, and its value is a part of this text. */
static int is_named(const char *setting, const char *text) {
    const char *part = getenv(setting);
    return part && strstr(text, part);
}

#define NO_DOUBLE(lanes) "#define double" #lanes " this_device_has_no_fp64\n"

static cl_program emulated_clCreateProgramWithSource(
    cl_context context, cl_uint count, const char **texts, const size_t *sizes, cl_int *status) {
    const char *refused = "#error this compiler refuses the program\n";
    if (count == 1 && is_named("FAULTY_BUILD", texts[0]))
        return real.clCreateProgramWithSource(context, 1, &refused, NULL, status);
    if (is_nvidia && count == 1) { /* It ignores #line, and calls the text <kernel>. */
        char *text = strndup(texts[0], sizes ? sizes[0] : strlen(texts[0]));
        for (char *at = text; (at = strstr(at, "#line"));) memcpy(at, "//", 2);
        const char *parts[] = {"#line 1 \"<kernel>\"\n", text};
        cl_program program = real.clCreateProgramWithSource(context, 2, parts, NULL, status);
        free(text);
        return program;
    }
    if (!is_small || count != 1) return real.clCreateProgramWithSource(context, count, texts, sizes, status);
    const char *both[] = {
        "#undef cl_khr_fp64\n#undef cl_khr_fp16\n" NO_DOUBLE() NO_DOUBLE(2) NO_DOUBLE(3) NO_DOUBLE(4) NO_DOUBLE(8)
            NO_DOUBLE(16) "#line 1\n",
        texts[0]};
    size_t lengths[] = {strlen(both[0]), sizes ? sizes[0] : strlen(texts[0])};
    return real.clCreateProgramWithSource(context, 2, both, lengths, status);
}

static cl_int emulated_clEnqueueNDRangeKernel(
    cl_command_queue queue, cl_kernel kernel, cl_uint rank, const size_t *offset, const size_t *total,
    const size_t *group, CLCORE_EVENTS) {
    char name[256] = "";
    size_t fewer[3];
    if (getenv("FAULTY_CRASH") || getenv("FAULTY_HANG") || getenv("FAULTY_WRONG"))
        real.clGetKernelInfo(kernel, 0x1190, sizeof name, name, NULL);
    if (is_named("FAULTY_CRASH", name)) abort();
    while (is_named("FAULTY_HANG", name)) sleep(1);
    if (is_named("FAULTY_WRONG", name)) { /* The last work-group is left out. */
        total = memcpy(fewer, total, rank * sizeof *total);
        fewer[0] -= group ? group[0] : 1;
    }
    if (faulty_skips_launches) {
        cl_context context;
        real.clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL);
        if (event) real.clSetUserEventStatus(*event = real.clCreateUserEvent(context, NULL), -1);
        return 0;
    }
    if (is_small) {
        size_t items = 1;
        for (cl_uint axis = 0; group && axis < rank; axis++) {
            if (total[axis] % group[axis]) return INVALID_WORK_GROUP_SIZE;
            items *= group[axis];
        }
        if (items > faulty_kernel_group_size) return INVALID_WORK_GROUP_SIZE;
        if (local_bytes_of(kernel) > SMALL_LOCAL_BYTES) return CL_OUT_OF_RESOURCES;
    }
    return real.clEnqueueNDRangeKernel(queue, kernel, rank, offset, total, group, waits, wait_list, event);
}

/* The options for the real driver, which may not know Intel's. A short-lived test can leak the copy. */
static const char *without_intels(const char *options) {
    static const char option[] = "-cl-intel-greater-than-4GB-buffer-required";
    if (!is_intel_gpu) return options;
    char *copy = strdup(options ? options : ""), *found = strstr(copy, option);
    if (found) memset(found, ' ', strlen(option));
    faulty_narrow_builds += !found;
    return copy;
}

static cl_int emulated_clCompileProgram(
    cl_program program, cl_uint count, const cl_device_id *devices, const char *options, cl_uint header_count,
    const cl_program *headers, const char **names, clcore_on_program notify, void *data) {
    options = without_intels(options);
    return real.clCompileProgram(program, count, devices, options, header_count, headers, names, notify, data);
}

static cl_program emulated_clLinkProgram(
    cl_context context, cl_uint count, const cl_device_id *devices, const char *options, cl_uint part_count,
    const cl_program *parts, clcore_on_program notify, void *data, cl_int *status) {
    options = without_intels(options);
    return real.clLinkProgram(context, count, devices, options, part_count, parts, notify, data, status);
}

/* On NVIDIA a kernel without parameters fails a build that asks for argument info. */
static cl_int emulated_clBuildProgram(
    cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
    clcore_on_program notify, void *data) {
    char names[4096] = "", *rest = names, *name;
    cl_int status = real.clBuildProgram(program, count, devices, without_intels(options), notify, data);
    if (status || !is_nvidia || !options || !strstr(options, "-cl-kernel-arg-info")) return status;
    real.clGetProgramInfo(program, 0x1168, sizeof names, names, NULL);
    while (!status && (name = strsep(&rest, ";")) && *name) {
        cl_uint parameters = 1;
        cl_kernel kernel = real.clCreateKernel(program, name, NULL);
        real.clGetKernelInfo(kernel, 0x1191, sizeof parameters, &parameters, NULL);
        real.clReleaseKernel(kernel);
        if (!parameters) status = BUILD_FAILURE;
    }
    return status;
}

/* On NVIDIA there is argument info only if the build asked for it. */
static cl_int emulated_clGetKernelArgInfo(cl_kernel kernel, cl_uint index, CLCORE_INFO) {
    cl_program program;
    cl_device_id device;
    char options[4096] = "";
    if (!is_nvidia) return real.clGetKernelArgInfo(kernel, index, code, size, value, needed);
    real.clGetKernelInfo(kernel, 0x1194, sizeof program, &program, NULL);
    real.clGetProgramInfo(program, 0x1163, sizeof device, &device, NULL);
    real.clGetProgramBuildInfo(program, device, 0x1182, sizeof options, options, NULL);
    if (!strstr(options, "-cl-kernel-arg-info")) return NO_ARGUMENT_INFO;
    return real.clGetKernelArgInfo(kernel, index, code, size, value, needed);
}

/* A migration that would crash NVIDIA's driver fails here, and any other is a marker. */
static cl_int emulated_clEnqueueMigrateMemObjects(
    cl_command_queue queue, cl_uint count, const cl_mem *objects, cl_ulong flags, CLCORE_EVENTS) {
    if (!is_nvidia) return real.clEnqueueMigrateMemObjects(queue, count, objects, flags, waits, wait_list, event);
    if (flags & CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED) return INVALID_VALUE;
    return real.clEnqueueMarkerWithWaitList(queue, waits, wait_list, event);
}

static int refuses_copy(cl_mem image) {
    cl_uint type = 0;
    if (is_nvidia) real.clGetMemObjectInfo(image, 0x1100, sizeof type, &type, NULL);
    return type == 0x10F5; /* a 1-D image array */
}

static cl_int emulated_clEnqueueCopyImageToBuffer(
    cl_command_queue queue, cl_mem image, cl_mem buffer, const size_t *origin, const size_t *region, size_t offset,
    CLCORE_EVENTS) {
    if (refuses_copy(image)) return INVALID_VALUE;
    return real.clEnqueueCopyImageToBuffer(queue, image, buffer, origin, region, offset, waits, wait_list, event);
}

static cl_int emulated_clEnqueueCopyBufferToImage(
    cl_command_queue queue, cl_mem buffer, cl_mem image, size_t offset, const size_t *origin, const size_t *region,
    CLCORE_EVENTS) {
    if (refuses_copy(image)) return INVALID_VALUE;
    return real.clEnqueueCopyBufferToImage(queue, buffer, image, offset, origin, region, waits, wait_list, event);
}

/* A function for each entry point, which __init__.py writes from the rows of clcore_cl.h. */
#include "forwarding.h"
