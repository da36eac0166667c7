import os
from collections.abc import Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support.inprocess import InProcessProject  # noqa: E402
from support.project import Project  # noqa: E402
from support.tools import copy_example  # noqa: E402

pytest_plugins = ["support.packing", "support.reports", "support.uploads"]

# Each of these would change what a test builds.
SETTINGS_FROM_THE_ENVIRONMENT = (
    *("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "MAX_JOBS", "SOURCE_DATE_EPOCH"),
    *("CUDA_HOME", "CUDA_PATH", "TF_CUDA_COMPUTE_CAPABILITIES", "TORCH_CUDA_ARCH_LIST"),
    *("CUDAARCHS", "TFCI_WHL_SIZE_LIMIT", "TFCI_WHL_SIZE_LIMIT_ENABLE", "NOXSESSION"),
    *("ROCM_PATH", "ROCM_HOME", "PYTORCH_ROCM_ARCH", "WHEELKILN_BUILD_DIR"),
    *("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY"),
)
READ_BY_THE_TOOLS = ("CPATH", "C_INCLUDE_", "CPLUS_INCLUDE_", "LD_RUN_", "NVCC_", "CMAKE_", "CUDAF")


@pytest.fixture(scope="session", autouse=True)
def clean_environment(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """Session-wide, so that builds shared between tests get it too."""
    run = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        run = run.parent
    with pytest.MonkeyPatch.context() as patch:
        passed_on = [name for name in os.environ if name.startswith(READ_BY_THE_TOOLS)]
        for name in (*SETTINGS_FROM_THE_ENVIRONMENT, *passed_on):
            patch.delenv(name, raising=False)
        # Containers often set it, and each command would compile wheelkiln anew.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        # Most installed modules are never imported. pip takes PIP_NO_COMPILE=1 to mean compile.
        patch.setenv("PIP_COMPILE", "0")
        # New environments link to one compiled pip, instead of each compiling a copy.
        patch.setenv("VIRTUALENV_SYMLINK_APP_DATA", "1")
        patch.setenv("WHEELKILN_CACHE_DIR", str(run / "wheelkiln-cache"))
        yield


@pytest.fixture
def project(tmp_path: Path, request: pytest.FixtureRequest) -> Project:
    kind = InProcessProject if request.node.get_closest_marker("in_process") else Project
    return kind(tmp_path / "project")


@pytest.fixture
def example(tmp_path: Path) -> Project:
    return Project(copy_example(tmp_path / "fastops"))
