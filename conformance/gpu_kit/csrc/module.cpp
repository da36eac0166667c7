// The extension module kit._core.
#include <Python.h>

#include "kit.h"

// run(unit, x, y, count) takes the addresses of two arrays, and returns CUDA's error code.
static PyObject* run(PyObject*, PyObject* arguments) {
    int unit, count;
    unsigned long long x, y;
    if (!PyArg_ParseTuple(arguments, "iKKi", &unit, &x, &y, &count)) return nullptr;
    return PyLong_FromLong(
        run_unit(unit, reinterpret_cast<unsigned*>(x), reinterpret_cast<unsigned*>(y), count));
}

static PyObject* name(PyObject*, PyObject* error) {
    return PyUnicode_FromString(error_name(PyLong_AsLong(error)));
}

// Returns the minor version of the torch that this build is for, or 0.
static PyObject* torch_minor(PyObject*, PyObject*) {
#ifdef OWN_FUNCTION
    return PyLong_FromLong(OWN_FUNCTION());  // Only that release of the stand-in defines it.
#else
    return PyLong_FromLong(TORCH_MINOR);
#endif
}

static PyMethodDef methods[] = {
    {"run", run, METH_VARARGS, nullptr},
    {"error_name", name, METH_O, nullptr},
    {"torch_minor", torch_minor, METH_NOARGS, nullptr},
    {},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core", nullptr, -1, methods};
PyMODINIT_FUNC PyInit__core() { return PyModule_Create(&definition); }
