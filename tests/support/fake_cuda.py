"""A driver and a runtime that run the GPU kit's kernels on the CPU, and go wrong on request."""

import re
import shutil
import sysconfig

from support.commands import run
from support.tools import REPOSITORY

KIT_SOURCES = REPOSITORY / "conformance/gpu_kit"

# FAKE_UNIT0 and so on say what a launch does. That is an error code or one of the words below.
_RUNTIME = """
#pragma once
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#define __device__
#define __global__
#define __CUDA_ARCH__ 900
using cudaError_t = int;
using cudaStream_t = void*;
enum { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
inline struct Index { unsigned x; } blockIdx, blockDim, threadIdx;
inline int last_error, stream_error;
inline int cudaGetLastError() { int error = last_error; last_error = 0; return error; }
inline int cudaStreamSynchronize(cudaStream_t) { return stream_error; }
inline int cudaMalloc(void** memory, size_t size) { *memory = malloc(size); return 0; }
inline int cudaFree(void* memory) { free(memory); return 0; }
inline int cudaMemcpy(void* to, const void* from, size_t n, int) { memcpy(to, from, n); return 0; }
inline const char* cudaGetErrorName(int error) { return error ? "fakeError" : "cudaSuccess"; }

template <class Kernel>
void fake_launch(int unit, unsigned blocks, unsigned threads, int, cudaStream_t, Kernel kernel,
                 const unsigned* x, unsigned* y, int count) {
    char name[16];
    snprintf(name, sizeof name, "FAKE_UNIT%d", unit);
    const char* wish = getenv(name);
    auto is = [&](const char* word) { return strcmp(wish, word) == 0; };
    if (is("crash")) raise(SIGKILL);
    if (is("hang")) pause();
    if (is("quit")) _exit(0);
    if (is("late")) stream_error = 700;
    if (atoi(wish)) last_error = atoi(wish);
    if (atoi(wish) || is("idle")) return;
    blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
        for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) kernel(x, y, count);
    if (is("wrong") && count) y[count - 1] ^= 1;
}
"""
# FAKE_GPU is a compute capability such as 90, or "absent", "hang" or "crash".
_DRIVER = """
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int cuInit(int flags) {
    if (!strcmp(getenv("FAKE_GPU"), "hang")) pause();
    if (!strcmp(getenv("FAKE_GPU"), "crash")) raise(SIGKILL);
    return atoi(getenv("FAKE_GPU")) ? 0 : 100;
}
int cuGetErrorName(int error, const char** name) { *name = "CUDA_ERROR_NO_DEVICE"; return 0; }
int cuDeviceGet(int* device, int number) { *device = number; return 0; }
int cuDeviceGetName(char* name, int size, int device) { strcpy(name, "Fake GPU"); return 0; }
int cuDeviceGetAttribute(int* value, int attribute, int device) {
    int capability = atoi(getenv("FAKE_GPU"));
    *value = attribute == 75 ? capability / 10 : capability % 10;
    return attribute != 75 && attribute != 76;
}
int nvmlInit_v2(void) { return !getenv("FAKE_NVML"); }
int nvmlSystemGetDriverVersion(char* text, int size) {
    strcpy(text, getenv("FAKE_NVML"));
    return 0;
}
"""


def build_extension(directory, table):
    """The kit's own sources as `kit._core`, with only the syntax of the launch rewritten.

    FAKE_BUILD is the minor version of the torch that it claims to be built for, or 0.
    """
    shutil.copytree(KIT_SOURCES / "csrc", directory)
    unit = directory / "unit.cuh"
    launch = r"fake_launch(UNIT, \1, kernel, "
    unit.write_text(re.sub(r"kernel<<<(.*)>>>\(", launch, unit.read_text()))
    (directory / "cuda_runtime_api.h").write_text(_RUNTIME)
    (directory / "table.inc").write_text(",".join(f"{value}u" for value in table))
    sources = ("module.cpp", "host.cpp", "unit0.cu", "unit1.cu", "unit2.cu")
    flags = ("-std=c++17", "-shared", "-fPIC", "-I.", f"-I{sysconfig.get_path('include')}")
    (directory / "standin.h").write_text('#define MINOR atoi(getenv("FAKE_BUILD"))')
    run("g++", *flags, "-xc++", *sources, "-o", "_core.so", cwd=directory)
    return (directory / "_core.so").read_bytes()


def build_driver(directory):
    """The bytes of a library that serves as both libcuda and NVML."""
    (directory / "driver.c").write_text(_DRIVER)
    run("gcc", "-shared", "-fPIC", "driver.c", "-o", "driver.so", cwd=directory)
    return (directory / "driver.so").read_bytes()
