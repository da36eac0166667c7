import pytest
from support.commands import run
from support.kernels import cuda_project
from support.loading import TAGS
from support.project import Project
from support.tools import require_nvcc
from support.wheels import make_wheel

MANY_KERNELS = """
template <int N> __global__ void wave(float* x) {
  float value = x[threadIdx.x];
#pragma unroll
  for (int i = 1; i < 8 + N; i++) value = sinf(value * i) + x[(i * N + 7) % 1021] / (N + i);
  x[threadIdx.x] = value;
}
template <int N> void all(float* x) {
  wave<N><<<1, 32>>>(x);
  if constexpr (N > 1) all<N - 1>(x);
}
int from_cuda() { all<6>(nullptr); return 42; }
"""


@pytest.fixture(scope="package")
def heavy(tmp_path_factory):
    """A project with enough GPU code to matter, and its wheel. One .cu file has no kernel."""
    require_nvcc()
    project = cuda_project(Project(tmp_path_factory.mktemp("heavy") / "project"), MANY_KERNELS)
    project.write({"csrc/stub.cu": "int host_only() { return 1; }"})
    wheel = project.wheel("--set=cuda.capabilities=sm_75,sm_80,sm_86,compute_90", "-o", "first")
    return project, wheel


@pytest.fixture(scope="package")
def library(heavy):
    project, wheel = heavy
    return project.binary(wheel).read_bytes()


@pytest.fixture
def shared(tmp_path):
    """Compiles a library, which later ones can link, and gives its bytes."""

    def compile(name, source, *flags, language="c"):
        (tmp_path / "source").write_text(source)
        command = ("cc", "-shared", "-fPIC", "-x", language, "source", "-x", "none", "-o", name)
        run(*command, f"-Wl,-soname,{name},--no-as-needed", "-L.", *flags, cwd=tmp_path)
        return (tmp_path / name).read_bytes()

    return compile


@pytest.fixture
def wheel(tmp_path):
    """Makes a wheel of some files and requirements."""

    def make(files, *requires, name="demo", version="1.0", tags=TAGS):
        head = f"Metadata-Version: 2.4\nName: {name}\nVersion: {version}\nProvides-Extra: gpu\n"
        members = {
            "demo/__init__.py": None,
            f"{name}-{version}.dist-info/WHEEL": f"Wheel-Version: 1.0\nTag: {tags}\n".encode(),
        }
        metadata = head + "".join(f"Requires-Dist: {text}\n" for text in requires)
        file_name = f"{name}-{version}-{tags}.whl"
        return make_wheel(tmp_path / "wheels", members | files, name=file_name, metadata=metadata)

    return make
