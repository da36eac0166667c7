"""The headers of CUDA's libraries that torch's own include, and that a toolkit may lack."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from wheelkiln.config import settings
from wheelkiln.errors import ConfigError
from wheelkiln.toolchain.libraries.model import Context

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_HEADERS = {"cublas": "cublas_v2.h", "cusparse": "cusparse.h", "cusolver": "cusolverDn.h"}


def includes(home: Path, context: Context, index: str) -> Iterator[str]:
    """An installed torch has them beside it. For a fetched one, those that it pins are fetched."""
    assert context.toolkit
    resolved, major = context.settings, context.toolkit.version[0]
    may_fetch = resolved[settings.TORCH_VERSION] and not resolved[settings.TORCH_STABLE]
    for library, header in _HEADERS.items():
        if Path(context.toolkit.include, header).exists():
            continue
        if may_fetch:
            pinned = _pin(library, home.parent, context, index)
            sites = [_fetch(pinned, context, index)] if pinned else []
        else:
            sites = [home.parent, *map(Path, context.env.site_directories)]
        directories = (
            s / "nvidia" / name / "include" for s in sites for name in (f"cu{major}", library)
        )
        yield from [str(directory) for directory in directories if (directory / header).exists()][
            :1
        ]


def _pin(library: str, release: Path, context: Context, index: str) -> "Requirement | None":
    """From CUDA 13 on, torch pins cuda-toolkit, and that pins the libraries."""
    from packaging.requirements import Requirement

    lines = (release / "METADATA").read_text(errors="replace").partition("\n\n")[0].splitlines()
    texts = (line.partition(":")[2] for line in lines if line.startswith("Requires-Dist:"))
    machine = {"platform_machine": context.settings.platform.cpu, "extra": library}
    listed = [r for r in map(Requirement, texts) if not r.marker or r.marker.evaluate(machine)]
    for required in listed:
        if required.name.partition("-cu1")[0] == f"nvidia-{library}":
            return required
    bundle = next((required for required in listed if required.name == "cuda-toolkit"), None)
    return _pin(library, _fetch(bundle, context, index), context, index) if bundle else None


def _fetch(required: "Requirement", context: Context, index: str) -> Path:
    """torch's own indexes have NVIDIA's wheels too. A private one may have only torch."""
    from wheelkiln.toolchain.install.pip import Index
    from wheelkiln.toolchain.install.sdkcache import Extract, kept, provide

    extract, platform = Extract(required.name, r"nvidia/\w+/include/.*"), context.settings.platform
    at = context.settings.location(settings.TORCH_VERSION)
    if found := kept(extract, required.specifier, Index(), platform):
        return found
    try:
        return provide(
            extract, required.specifier, Index(index), platform, at, may_fetch=context.may_fetch
        )
    except ConfigError:
        if not index:
            raise
        return provide(extract, required.specifier, Index(), platform, at)
