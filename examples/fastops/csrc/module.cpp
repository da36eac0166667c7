// fastops._core: hands Python's buffers to the kernels of one device.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <cstdint>
#include <exception>
#include <initializer_list>

#include "fastops/kernels.h"

#ifdef WITH_TENSORRT
// NVIDIA's runtime wheels have no headers.
extern "C" int32_t getInferLibVersion() noexcept;
#else
static int32_t getInferLibVersion() { return 0; }
#endif

namespace {

#ifdef WITH_CUDA
constexpr bool kWithCuda = true;
using fastops::cuda_problem;
const fastops::Kernels& kernels(bool gpu) {
  return gpu ? fastops::cuda_kernels() : fastops::cpu_kernels();
}
#else
constexpr bool kWithCuda = false;
const char* cuda_problem() { return "this build has no CUDA kernels"; }
const fastops::Kernels& kernels(bool) { return fastops::cpu_kernels(); }
#endif

// A contiguous buffer, held for one call. The Python layer has checked that it is float32.
struct Vector {
  Py_buffer buffer{};
  ~Vector() { PyBuffer_Release(&buffer); }
  float* data() const { return static_cast<float*>(buffer.buf); }
  std::size_t size() const { return buffer.len / sizeof(float); }
};

bool have_size(std::size_t n, std::initializer_list<const Vector*> vectors) {
  for (const Vector* vector : vectors) {
    if (vector->size() != n) {
      PyErr_Format(PyExc_ValueError, "the lengths differ: %zu and %zu", n, vector->size());
      return false;
    }
  }
  return true;
}

struct ReleasedGil {
  PyThreadState* state = PyEval_SaveThread();
  ~ReleasedGil() { PyEval_RestoreThread(state); }
};

// Lets other Python threads run meanwhile, and turns a C++ exception into a Python one.
template <class Work>
bool run(Work work) {
  try {
    ReleasedGil released;
    work();
    return true;
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
    return false;
  }
}

PyObject* saxpy(PyObject*, PyObject* args) {
  int gpu;
  float a;
  Vector x, y, out;
  bool ok = PyArg_ParseTuple(args, "pfy*y*w*", &gpu, &a, &x.buffer, &y.buffer, &out.buffer) &&
            have_size(x.size(), {&y, &out}) &&
            run([&] { kernels(gpu).saxpy(a, x.data(), y.data(), out.data(), x.size()); });
  return ok ? Py_NewRef(Py_None) : nullptr;
}

PyObject* dot(PyObject*, PyObject* args) {
  int gpu;
  Vector x, y;
  double sum = 0;
  bool ok = PyArg_ParseTuple(args, "py*y*", &gpu, &x.buffer, &y.buffer) &&
            have_size(x.size(), {&y}) &&
            run([&] { sum = kernels(gpu).dot(x.data(), y.data(), x.size()); });
  return ok ? PyFloat_FromDouble(sum) : nullptr;
}

PyObject* softmax(PyObject*, PyObject* args) {
  int gpu;
  Vector x, out;
  bool ok = PyArg_ParseTuple(args, "py*w*", &gpu, &x.buffer, &out.buffer) &&
            have_size(x.size(), {&out}) &&
            run([&] { kernels(gpu).softmax(x.data(), out.data(), x.size()); });
  return ok ? Py_NewRef(Py_None) : nullptr;
}

PyObject* py_cuda_problem(PyObject*, PyObject*) { return Py_BuildValue("z", cuda_problem()); }

PyObject* tensorrt_version(PyObject*, PyObject*) { return PyLong_FromLong(getInferLibVersion()); }

PyMethodDef methods[] = {
    {"saxpy", saxpy, METH_VARARGS, "saxpy(gpu, a, x, y, out)"},
    {"dot", dot, METH_VARARGS, "dot(gpu, x, y)"},
    {"softmax", softmax, METH_VARARGS, "softmax(gpu, x, out)"},
    {"cuda_problem", py_cuda_problem, METH_NOARGS, "Why CUDA is not usable, or None."},
    {"tensorrt_version", tensorrt_version, METH_NOARGS, "As in 110400, or 0 without TensorRT."},
    {},
};

int add_constants(PyObject* module) {
  return PyModule_AddIntConstant(module, "WITH_CUDA", kWithCuda);
}

PyModuleDef_Slot slots[] = {
    {Py_mod_exec, reinterpret_cast<void*>(add_constants)},
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},  // calls share no state that changes
#endif
    {},
};

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "fastops._core", nullptr, 0, methods, slots, nullptr, nullptr, nullptr,
};

}  // namespace

PyMODINIT_FUNC PyInit__core() { return PyModuleDef_Init(&definition); }
