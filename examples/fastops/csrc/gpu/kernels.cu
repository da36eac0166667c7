#include <math.h>

#include "device_array.cuh"
#include "fastops/kernels.h"

namespace fastops {
namespace {

// One grid for any length: each thread strides over the vector.
constexpr unsigned kBlocks = 256;
constexpr unsigned kThreads = 256;
constexpr std::size_t kStride = kBlocks * kThreads;

__device__ std::size_t first_index() { return blockIdx.x * kThreads + threadIdx.x; }

// A reduction says what element i contributes, and how two contributions combine.
struct Sum {
  __host__ __device__ static double identity() { return 0; }
  __host__ __device__ static double combine(double a, double b) { return a + b; }
};

struct SumOfProducts : Sum {
  const float *x, *y;
  __device__ double term(std::size_t i) const { return double(x[i]) * y[i]; }
};

struct SumOfExponentials : Sum {
  const float* x;
  double largest;
  __device__ double term(std::size_t i) const { return exp(x[i] - largest); }
};

struct Largest {
  const float* x;
  __host__ __device__ static double identity() { return -HUGE_VAL; }
  __host__ __device__ static double combine(double a, double b) { return fmax(a, b); }
  __device__ double term(std::size_t i) const { return x[i]; }
};

template <class Reduction>
__global__ void reduce_kernel(Reduction reduction, double* block_totals, std::size_t n) {
  __shared__ double totals[kThreads];
  double total = Reduction::identity();
  for (std::size_t i = first_index(); i < n; i += kStride) {
    total = Reduction::combine(total, reduction.term(i));
  }
  totals[threadIdx.x] = total;
  for (unsigned half = kThreads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) {
      totals[threadIdx.x] = Reduction::combine(totals[threadIdx.x], totals[threadIdx.x + half]);
    }
  }
  if (threadIdx.x == 0) block_totals[blockIdx.x] = totals[0];
}

__global__ void saxpy_kernel(float a, const float* x, float* y, std::size_t n) {
  for (std::size_t i = first_index(); i < n; i += kStride) y[i] = fmaf(a, x[i], y[i]);
}

__global__ void softmax_kernel(float* x, double largest, double sum, std::size_t n) {
  for (std::size_t i = first_index(); i < n; i += kStride) x[i] = float(exp(x[i] - largest) / sum);
}

// The host combines the blocks in order. Atomics would give a different sum on each run.
template <class Reduction>
double reduce(Reduction reduction, std::size_t n) {
  DeviceArray<double> on_device(kBlocks);
  reduce_kernel<<<kBlocks, kThreads>>>(reduction, on_device.data(), n);
  double block_totals[kBlocks];
  on_device.copy_to(block_totals);
  double total = Reduction::identity();
  for (double block_total : block_totals) total = Reduction::combine(total, block_total);
  return total;
}

void saxpy(float a, const float* x, const float* y, float* out, std::size_t n) {
  DeviceArray<float> device_x(x, n), device_y(y, n);
  saxpy_kernel<<<kBlocks, kThreads>>>(a, device_x.data(), device_y.data(), n);
  device_y.copy_to(out);
}

double dot(const float* x, const float* y, std::size_t n) {
  DeviceArray<float> device_x(x, n), device_y(y, n);
  return reduce(SumOfProducts{{}, device_x.data(), device_y.data()}, n);
}

void softmax(const float* x, float* out, std::size_t n) {
  DeviceArray<float> values(x, n);
  double largest = reduce(Largest{values.data()}, n);
  double sum = reduce(SumOfExponentials{{}, values.data(), largest}, n);
  softmax_kernel<<<kBlocks, kThreads>>>(values.data(), largest, sum, n);
  values.copy_to(out);
}

}  // namespace

const Kernels& cuda_kernels() {
  static const Kernels kernels{saxpy, dot, softmax};
  return kernels;
}

// Asking about a kernel fails without a driver, without a GPU, and on a GPU it was not built for.
const char* cuda_problem() {
  cudaFuncAttributes attributes;
  cudaError_t status = cudaFuncGetAttributes(&attributes, saxpy_kernel);
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

}  // namespace fastops
