__global__ void twice(float* x) { x[threadIdx.x] *= 2; }
extern "C" __attribute__((visibility("default"))) void launch(float* x) { twice<<<1, 32>>>(x); }
