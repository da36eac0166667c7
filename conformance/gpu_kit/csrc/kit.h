// What the translation units with kernels offer to the host code.
#pragma once
#include <cuda_runtime_api.h>

#if __has_include(<standin.h>)
#include <standin.h>
#define TORCH_MINOR MINOR
#elif defined(WITH_REAL_TORCH)
#include <torch/version.h>
#define TORCH_MINOR TORCH_VERSION_MINOR
#else
#define TORCH_MINOR 0
#endif

// Each launches its unit's kernel, and waits for it. `y` has room for `count` results and for one
// more number, the __CUDA_ARCH__ of the code that ran. With a count of 0, no memory is touched.
using Launch = cudaError_t(const unsigned* x, unsigned* y, int count, cudaStream_t stream);
Launch launch0, launch1, launch2;
constexpr Launch* LAUNCHES[] = {launch0, launch1, launch2};

// These are exported, since they may lie in a library of their own.
#pragma GCC visibility push(default)
// Launches a unit's kernel on copies of arrays of the host, and returns CUDA's error code.
extern "C" int run_unit(int unit, const unsigned* x, unsigned* y, int count);
extern "C" const char* error_name(int error);
#pragma GCC visibility pop
