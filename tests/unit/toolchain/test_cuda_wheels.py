"""CUDA's libraries in the layouts of NVIDIA's wheels. conformance/ has the real ones."""

from types import SimpleNamespace

from wheelkiln.errors import Located, Location
from wheelkiln.toolchain.libraries import KNOWN
from wheelkiln.toolchain.libraries.model import Context


def located(project, name, version, *files):
    project.write(dict.fromkeys(files, ""))
    empty = str(project.root / "toolkit")
    toolkit = SimpleNamespace(version=version, include=empty, libraries=empty, cross_cpu="")
    context = Context(SimpleNamespace(site_directories=[str(project.root)]), None, toolkit)
    return KNOWN[name].locate(Located(name, Location("wheelkiln.yaml")), context)


def test_cusolver_of_cuda_12_gets_the_headers_that_its_own_include(project):
    headers = {"cusolver": "cusolver_common.h", "cublas": "cublas_api.h", "cusparse": "cusparse.h"}
    files = (f"nvidia/{name}/include/{header}" for name, header in headers.items())
    found = located(project, "cusolver", (12, 9), "nvidia/cusolver/lib/libcusolver.so.11", *files)
    assert found.includes == tuple(str(project.root / f"nvidia/{name}/include") for name in headers)


def test_a_wheel_that_is_newer_than_the_toolkit_sets_the_floor(project):
    """nvJitLink's header names its functions after its own minor version."""
    files = ("nvidia/cu13/lib/libnvJitLink.so.13", "nvidia/cu13/include/nvJitLink.h")
    record = "nvidia_nvjitlink-13.4.52.dist-info/RECORD"
    found = located(project, "nvjitlink", (13, 0), record, *files)
    assert found.requirements == ("nvidia-nvjitlink>=13.4,<14",)
