"""A HIP compiler and its targets, in CMake's terms."""

from wheelkiln.toolchain.rocm.hipcompilers import Hip


def defines(hip: Hip) -> dict[str, object]:
    """GPU_TARGETS, and AMDGPU_TARGETS before it, are what find_package(hip) reads."""
    lists = ("CMAKE_HIP_ARCHITECTURES", "GPU_TARGETS", "AMDGPU_TARGETS")
    return {
        "CMAKE_HIP_COMPILER": hip.compiler.path,
        "CMAKE_HIP_COMPILER_ROCM_ROOT": hip.rocm.root,
        "CMAKE_HIP_PLATFORM": "amd",
        **dict.fromkeys(lists, ";".join(hip.targets)),
    }
