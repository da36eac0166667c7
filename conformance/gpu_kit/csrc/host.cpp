// Moves the numbers to the GPU and back.
#include "kit.h"

int run_unit(int unit, const unsigned* x, unsigned* y, int count) {
    // This needs no memory, so that even without a GPU it is a launch that fails.
    cudaError_t error = LAUNCHES[unit](nullptr, nullptr, 0, nullptr);
    if (error) return error;

    size_t x_size = count * sizeof *x, y_size = x_size + sizeof *y;
    void* memory = nullptr;
    error = cudaMalloc(&memory, x_size + y_size);
    if (error) return error;
    unsigned* gpu_x = static_cast<unsigned*>(memory);
    unsigned* gpu_y = gpu_x + count;
    error = cudaMemcpy(gpu_x, x, x_size, cudaMemcpyHostToDevice);
    // Results that an earlier process left in this memory must not pass for new ones.
    if (!error) error = cudaMemcpy(gpu_y, y, y_size, cudaMemcpyHostToDevice);
    if (!error) error = LAUNCHES[unit](gpu_x, gpu_y, count, nullptr);
    if (!error) error = cudaMemcpy(y, gpu_y, y_size, cudaMemcpyDeviceToHost);
    cudaFree(memory);
    return error;
}

const char* error_name(int error) { return cudaGetErrorName(static_cast<cudaError_t>(error)); }
