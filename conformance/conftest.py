import tarfile

import pytest
from pypi_simple import PyPISimple

from wheelkiln.cache import cache_directory
from wheelkiln.toolchain.install import provision, recipes


@pytest.fixture(scope="session")
def download():
    """Fetches a file of a release from the index, once. Its digest is verified."""

    def fetch(name, version, *marks):
        with PyPISimple() as index:
            releases = index.get_project_page(name).packages
            file = next(
                p for p in releases if p.version == version and all(m in p.filename for m in marks)
            )
            path = cache_directory() / "conformance" / file.filename
            if not path.exists():
                index.download_package(file, path)
        return path

    return fetch


@pytest.fixture
def unpacked(download, tmp_path):
    def unpack(name, version):
        with tarfile.open(download(name, version, ".tar.gz")) as archive:
            archive.extractall(tmp_path / "source", filter="data")
        return next((tmp_path / "source").iterdir())

    return unpack


@pytest.fixture(scope="session")
def cuobjdump():
    """That of CUDA 13 stops at a cubin that CUDA 12.1 made for bitsandbytes."""
    recipe = recipes.Recipe("cuobjdump-12.9", "", ["cuda-cuobjdump 12.9.*"])
    provision.install(recipe)
    return recipe.prefix / "bin/cuobjdump"


@pytest.fixture(scope="session")
def rocm():
    """A directory for ROCM_PATH, with clang 19 and clang-offload-bundler in its bin."""
    from support.rocm import install

    return install()
