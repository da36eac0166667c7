#pragma once

#include <cstddef>

namespace fastops {

// One device's operations. Pointers are to host memory, and failures are exceptions.
struct Kernels {
  void (*saxpy)(float a, const float* x, const float* y, float* out, std::size_t n);
  double (*dot)(const float* x, const float* y, std::size_t n);
  void (*softmax)(const float* x, float* out, std::size_t n);
};

const Kernels& cpu_kernels();

#ifdef WITH_CUDA
const Kernels& cuda_kernels();

// Why cuda_kernels() cannot run on this machine, or null when they can.
const char* cuda_problem();
#endif

}  // namespace fastops
