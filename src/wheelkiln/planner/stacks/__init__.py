"""The GPU stacks, CUDA and ROCm. Code outside this package knows them only as a GpuStack."""

from wheelkiln.planner.stacks.cuda import CudaStack
from wheelkiln.planner.stacks.model import GpuStack
from wheelkiln.planner.stacks.rocm import RocmStack

CUDA: GpuStack = CudaStack()
ROCM: GpuStack = RocmStack()
STACKS = (CUDA, ROCM)
