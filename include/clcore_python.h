/* What Cython has no syntax for, on the two paths where tens of nanoseconds show. */
#ifndef CLCORE_PYTHON_H
#define CLCORE_PYTHON_H

#include <Python.h>

/* Calls of a type's objects go to the function in `field`, with no tuple of arguments. */
static inline void clcore_enable_vectorcall(PyObject *sample, void *field) {
    Py_TYPE(sample)->tp_vectorcall_offset = (char *)field - (char *)sample;
    Py_TYPE(sample)->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
}

static inline PyObject *clcore_call_with_tuple(PyObject *callable, PyObject *arguments, PyObject *keywords) {
    return Py_TYPE(callable)->tp_call(callable, arguments, keywords);
}

static inline int clcore_is_only_thread(void) {
    PyThreadState *own = PyThreadState_Get();
    return PyInterpreterState_ThreadHead(PyThreadState_GetInterpreter(own)) == own && !PyThreadState_Next(own);
}

/* Gives the destructor that the type had. */
static inline destructor clcore_replace_destructor(PyObject *type, destructor replacement) {
    destructor original = ((PyTypeObject *)type)->tp_dealloc;
    ((PyTypeObject *)type)->tp_dealloc = replacement;
    return original;
}

static inline int clcore_has_weak_references(PyObject *object) {
    return *(PyObject **)((char *)object + Py_TYPE(object)->tp_weaklistoffset) != NULL;
}

/* Of a number that is not 0. */
static inline int clcore_bit_length(size_t number) {
#ifdef __GNUC__
    return 64 - __builtin_clzll(number);
#else
    int length = 0;
    for (; number; number >>= 1) length++;
    return length;
#endif
}

#endif
