// One translation unit with one kernel. The file that includes this defines UNIT, SALT and LAUNCH.
// runner/arithmetic.py computes the same numbers.
#include "kit.h"

#ifndef __CUDACC_RDC__
static __device__ unsigned mix(unsigned value) { return value ^ (value >> 7); }
#elif UNIT == 0
__device__ unsigned mix(unsigned value) { return value ^ (value >> 7); }
#else
__device__ unsigned mix(unsigned value);  // Only a device link can resolve this.
#endif

// The table gives each container enough bytes to be worth splitting and recompressing.
static __device__ unsigned table[] = {
#include "table.inc"
};

static __global__ void kernel(const unsigned* x, unsigned* y, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    y[i] = mix(x[i] * (2 * UNIT + 3)) + table[i % (sizeof table / sizeof *table)] + SALT;
#ifdef __CUDA_ARCH__
    if (i == 0) y[count] = __CUDA_ARCH__;
#endif
}

cudaError_t LAUNCH(const unsigned* x, unsigned* y, int count, cudaStream_t stream) {
    cudaGetLastError();  // It would otherwise still hold the error of another unit.
    kernel<<<count / 128 + 1, 128, 0, stream>>>(x, y, count);
    cudaError_t error = cudaGetLastError();
    return error ? error : cudaStreamSynchronize(stream);
}
