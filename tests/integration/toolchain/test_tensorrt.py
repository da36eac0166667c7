"""Linking NVIDIA's real dispatch runtime."""

from support.project import CONFIG
from support.tools import install_into


def test_a_tensorrt_tarballs_version_comes_from_its_header(project, tmp_path):
    (library,) = install_into(tmp_path / "site", "--no-deps", "tensorrt-dispatch-cu12-libs").glob(
        "*/libnvinfer_dispatch.so.*"
    )
    header = "#define MAJOR {}\n#define NV_TENSORRT_MAJOR MAJOR\n#define NV_TENSORRT_MINOR 7\n"
    major = library.suffix[1:]
    project.extension(
        "NV_TENSORRT_MINOR", "#include <NvInferVersion.h>", config=CONFIG + "    deps: [tensorrt]"
    )
    project.write(
        {
            f"trt/lib/{library.name}": library.read_bytes(),
            "trt/include/NvInferVersion.h": header.format(major),
        }
    )
    selection = ("--config=tensorrt", "--set=tensorrt.root=trt")

    assert f"TensorRT {major}.7" in project.run("compile", *selection).stderr
    project.write({"trt/include/NvInferVersion.h": header.format(8)})
    assert "from one release" in project.run("plan", *selection, status=2).stderr
