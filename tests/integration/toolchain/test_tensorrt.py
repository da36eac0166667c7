"""Finding TensorRT, and linking NVIDIA's real dispatch runtime."""

import pytest
from support.project import CONFIG
from support.tools import install_into

from wheelkiln.cli import main
from wheelkiln.toolchain.libraries import tensorrt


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


def sdk(project, directory, *, library=True):
    header = "#define NV_TENSORRT_MAJOR 10\n#define NV_TENSORRT_MINOR 3\n"
    project.write({f"{directory}/include/NvInferVersion.h": header})
    project.write({f"{directory}/lib/libnvinfer_lean.so.10": ""} if library else {})
    return project.root / directory


@pytest.fixture
def wheel_without_headers(project, monkeypatch):
    project.extension(config=CONFIG + "    deps: [tensorrt]\ndefaults: {uses: [tensorrt]}")
    project.write({"site/tensorrt_libs/libnvinfer.so.10": ""})
    roots = [project.root / "site/tensorrt_libs"]
    monkeypatch.setattr(tensorrt, "_usual_roots", lambda _context: roots)
    monkeypatch.chdir(project.root)
    return roots


def planned(capsys, *options, status=0):
    assert main(["plan", *options]) == status
    return "".join(capsys.readouterr())


def test_an_sdk_is_preferred_to_a_wheel_without_headers(project, wheel_without_headers, capsys):
    assert "tensorrt_libs/libnvinfer.so.10" in planned(capsys)
    wheel_without_headers.append(sdk(project, "sdk"))
    plan = planned(capsys)
    assert "sdk/include" in plan
    assert "sdk/lib/libnvinfer_lean.so.10" in plan


def test_a_directory_of_headers_goes_with_a_wheels_library(project, wheel_without_headers, capsys):
    option = f"--set=tensorrt.root={sdk(project, 'checkout', library=False)}"
    plan = planned(capsys, option)
    assert "checkout/include" in plan
    assert "tensorrt_libs/libnvinfer.so.10" in plan
    wheel_without_headers.clear()
    assert "has only TensorRT's headers" in planned(capsys, option, status=2)


def test_a_missing_header_says_where_to_find_it(project):
    project.extension("1", "#include <NvInferRuntime.h>", config=CONFIG + "    deps: [tensorrt]")
    project.write({"trt/libnvinfer.so.10": ""})
    said = project.run("compile", "--config=tensorrt", "--set=tensorrt.root=trt", status=1).stderr
    assert "include/ of github.com/NVIDIA/TensorRT" in said
