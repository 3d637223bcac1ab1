/* Launches from C: the floor for any binding. c_loop.py builds and calls this.
 * Calls go straight through the driver's ICD dispatch table, so not even a loader is in the way. */
#include "clcore_cl.h"

#define SLOT(name, slot, since, result, failure, parameters) slot_##name = slot,
enum { CLCORE_ENTRY_POINTS(SLOT) };
#define DRIVER(handle, name) ((__typeof__(((clcore_api *)0)->name))(*(void ***)(handle))[slot_##name])

typedef struct {
    size_t size;
    uint64_t value;
} argument;

cl_kernel create_kernel(cl_program program, const char *name, cl_int *status) {
    return DRIVER(program, clCreateKernel)(program, name, status);
}

/* Launch `count` times. Launch i uses kernels[i], after setting the `arity` arguments of row i. */
cl_int run(cl_command_queue queue, const cl_kernel *kernels, cl_uint rank, const size_t *total,
           const size_t *group, const argument *arguments, cl_uint arity, size_t count, int finish_each) {
    cl_int status = 0;
    for (size_t launch = 0; launch < count && !status; launch++) {
        for (cl_uint index = 0; index < arity && !status; index++, arguments++)
            status = DRIVER(queue, clSetKernelArg)(kernels[launch], index, arguments->size, &arguments->value);
        if (!status)
            status = DRIVER(queue, clEnqueueNDRangeKernel)(
                queue, kernels[launch], rank, NULL, total, group, 0, NULL, NULL);
        if (!status && finish_each) status = DRIVER(queue, clFinish)(queue);
    }
    return status;
}
