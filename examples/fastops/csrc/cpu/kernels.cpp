#include "fastops/kernels.h"

#include <math.h>

namespace fastops {
namespace {

// A fused multiply-add rounds once, as the GPU does.
void saxpy(float a, const float* x, const float* y, float* out, std::size_t n) {
  for (std::size_t i = 0; i < n; ++i) out[i] = fmaf(a, x[i], y[i]);
}

double dot(const float* x, const float* y, std::size_t n) {
  double sum = 0;
  for (std::size_t i = 0; i < n; ++i) sum += double(x[i]) * y[i];
  return sum;
}

// Subtracting the largest value changes no ratio, and keeps exp from overflowing.
void softmax(const float* x, float* out, std::size_t n) {
  double largest = -HUGE_VAL, sum = 0;
  for (std::size_t i = 0; i < n; ++i) largest = fmax(largest, double(x[i]));
  for (std::size_t i = 0; i < n; ++i) sum += exp(x[i] - largest);
  for (std::size_t i = 0; i < n; ++i) out[i] = float(exp(x[i] - largest) / sum);
}

}  // namespace

const Kernels& cpu_kernels() {
  static const Kernels kernels{saxpy, dot, softmax};
  return kernels;
}

}  // namespace fastops
