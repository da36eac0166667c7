#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <stdexcept>

namespace fastops {

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clear it, or the next launch would be blamed.
  throw std::runtime_error(cudaGetErrorString(status));
}

// Owns an array in GPU memory.
template <class T>
class DeviceArray {
 public:
  explicit DeviceArray(std::size_t n) : bytes_(n * sizeof(T)) { check(cudaMalloc(&data_, bytes_)); }
  DeviceArray(const T* host, std::size_t n) : DeviceArray(n) {
    check(cudaMemcpy(data_, host, bytes_, cudaMemcpyHostToDevice));
  }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data_); }

  T* data() const { return data_; }

  // Waits for the kernel that fills the array, and reports a failed launch or run.
  void copy_to(T* host) const {
    check(cudaGetLastError());
    check(cudaMemcpy(host, data_, bytes_, cudaMemcpyDeviceToHost));
  }

 private:
  T* data_ = nullptr;
  std::size_t bytes_;
};

}  // namespace fastops
