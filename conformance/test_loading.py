"""`needs` and `check` on popular wheels from PyPI, and on an extension of the real torch."""

import re
import sys

import pytest
from support.commands import run
from support.project import PYPROJECT, Project
from support.tools import new_venv

LINUX = ("manylinux", "x86_64")
CP311 = ("-cp311-cp311-", *LINUX)
POPULAR = {
    "aiohttp": ("3.14.5", *CP311),
    "av": ("18.1.1", "-abi3-", *LINUX),
    "bcrypt": ("5.1.0", "-abi3-", *LINUX),
    "bitsandbytes": ("0.50.2", *LINUX),
    "cffi": ("2.1.1", *CP311),
    "charset-normalizer": ("3.5.3", *CP311),
    "contourpy": ("1.3.3", *CP311),
    "cryptography": ("51.0.1", "cp311-abi3", *LINUX),
    "cupy-cuda12x": ("14.3.0", *CP311),
    "faiss-cpu": ("1.16.1", "-abi3-", *LINUX),
    "greenlet": ("3.5.6", *CP311),
    "grpcio": ("1.86.1", *CP311),
    "h5py": ("3.16.0", *CP311),
    "jaxlib": ("0.10.2", *CP311),
    "kiwisolver": ("1.5.1", *CP311),
    "lightgbm": ("4.7.0", *LINUX),
    "llvmlite": ("0.50.0", *CP311),
    "lxml": ("6.2.1", *CP311),
    "markupsafe": ("3.0.4", *CP311),
    "matplotlib": ("3.11.2", *CP311),
    "mkl": ("2026.2.2", *LINUX),
    "msgpack": ("1.2.4", *CP311),
    "numba": ("0.68.1", *CP311),
    "numpy": ("2.4.6", *CP311),
    "onnxruntime": ("1.32.0", *CP311),
    "opencv-python-headless": ("5.1.0.95", *LINUX),
    "orjson": ("3.13.0", *CP311),
    "pandas": ("3.1.2", *CP311),
    "pillow": ("13.0.0", *CP311),
    "protobuf": ("7.37.1", "-abi3-", *LINUX),
    "psutil": ("7.2.2", "-abi3-", *LINUX),
    "psycopg2-binary": ("2.9.13", *CP311),
    "pyarrow": ("27.0.0", *CP311),
    "pycryptodome": ("4.8.1", "-abi3-", *LINUX),
    "pydantic-core": ("2.50.5", *CP311),
    "pynacl": ("1.6.2", "-abi3-", *LINUX),
    "pyqt6": ("6.12.2", "-abi3-", *LINUX),
    "pyyaml": ("6.0.5", *CP311),
    "pyzmq": ("27.3.0", *CP311),
    "regex": ("2026.12.32", *CP311),
    "rpds-py": ("2026.9.1", *CP311),
    "safetensors": ("0.8.0", "-abi3-", *LINUX),
    "scikit-learn": ("1.9.1", *CP311),
    "scipy": ("1.17.1", *CP311),
    "sentencepiece": ("0.2.3", *CP311),
    "shapely": ("2.2.0", *CP311),
    "soundfile": ("0.14.0", *LINUX),
    "sqlalchemy": ("2.1.10", *CP311),
    "tbb": ("2023.2.0", *LINUX),
    "tiktoken": ("0.14.0", *CP311),
    "tokenizers": ("1.0.1", "abi3", *LINUX),
    "torch": ("2.9.1", *CP311),
    "torchcodec": ("1.0.0", *LINUX),
    "torchvision": ("0.29.1", *CP311),
    "triton": ("3.9.0", *CP311),
    "umf": ("1.2.0", *LINUX),
    "uvloop": ("0.24.0", *CP311),
    "xgboost": ("3.2.0", *LINUX),
    "yarl": ("1.25.1", *CP311),
    "zstandard": ("0.26.0", *CP311),
}
# Optional modules of cupy link these, and it requires neither.
TRULY_UNMET = {"cupy-cuda12x": {"libcutensor.so.2", "libcutensorMg.so.2", "libnccl.so.2"}}

OPERATOR = """
#include <torch/extension.h>
PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  module.def("twice", [](torch::Tensor x) { TORCH_CHECK(x.dim() == 1); return x * 2; });
}
"""


@pytest.mark.parametrize("name", POPULAR)
def test_a_popular_wheel_has_no_false_error(download, tmp_path, name):
    project, wheel = Project(tmp_path), download(name, *POPULAR[name])
    found = project.run("needs", wheel, "--json", status=int(name in TRULY_UNMET)).json["wheels"]
    assert {each["name"] for each in found[0]["unmet"]} == TRULY_UNMET.get(name, set())
    project.run("check", wheel, "--private-index", "--limit=2G")


def test_an_extension_of_torch_2_13_beside_two_releases(download, tmp_path):
    project = Project(tmp_path / "project")
    config = "extensions: {demo._ops: {sources: [op.cpp], deps: [torch]}}\n"
    config += "defaults: {cxx_standard: 20, mode: fastbuild, build_requires: [torch==2.13.0]}"
    project.write({"pyproject.toml": PYPROJECT, "wheelkiln.yaml": config, "op.cpp": OPERATOR})
    project.write({"src/demo/__init__.py": ""})
    wheel = project.wheel("--through-build")
    # Through pip, so that it is the one that the build took.
    run(sys.executable, "-m", "pip", "download", "--no-deps", "-d", tmp_path, "torch==2.13.0")
    own, older = next(tmp_path.glob("torch-*.whl")), download("torch", "2.9.1", *CP311)

    project.run("needs", wheel, "--with", own)
    (found,) = project.run("needs", wheel, "--with", older, "--json", status=1).json["wheels"]
    unmet = {(each["kind"], each["name"]) for each in found["unmet"]}

    def names(*arguments):
        listed = run("nm", "-DC", "--without-symbol-versions", *arguments).stdout
        return set(re.findall(r"(?m)^[\da-f ]{16} [^wv] (.+)", listed))

    used = names("-u", project.binary(wheel))
    new, old = (
        names("--defined-only", *project.unpack(torch).glob("torch/lib/lib[ct]*.so"))
        for torch in (own, older)
    )
    lacking = {("symbol", name) for name in used & new - old}
    assert lacking and unmet == {("requirement", "torch==2.13.*"), *lacking}

    python = new_venv(tmp_path / "venv", own, wheel)
    project.run("needs", wheel, "--with", tmp_path / "venv")
    code = "import torch, demo._ops as ops; print(int(ops.twice(torch.ones(1))))"
    assert run(python, "-I", "-c", code).stdout == "2\n"
