"""wheelkiln's own backend, which builds the targets of wheelkiln.yaml."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from wheelkiln.config import Selection, Target
from wheelkiln.errors import ConfigError
from wheelkiln.patterns import expand
from wheelkiln.pipeline import requirements
from wheelkiln.pipeline.cell import Cell
from wheelkiln.toolchain.buildenv import Python


class OwnBackend(NamedTuple):
    cell: Cell

    def build_wheel(self, directory: Path, *, through_build: bool) -> Path:
        if through_build:
            return self._through_build("wheel", requirements.for_wheel(self.cell), directory)
        from wheelkiln.pipeline.wheels import build_wheel

        return build_wheel(self.cell, directory)

    def build_sdist(self, directory: Path, *, through_build: bool) -> Path:
        if through_build:
            return self._through_build("sdist", requirements.for_sdist(self.cell), directory)
        from wheelkiln.pipeline.sdists import build_sdist

        return build_sdist(self.cell, directory)

    def sdist_cell(self) -> Cell:
        plain = self.cell.selecting(Selection())
        return plain if plain.identity == self.cell.identity else self.cell

    def package_paths(self) -> list[str]:
        return self.cell.project.package_paths()

    def has_extensions(self, targets: Sequence[Target]) -> bool:
        return any(target.is_extension for target in targets)

    def has_sources(self, targets: Sequence[Target], suffix: str) -> bool:
        patterns = (source.text for target in targets for source in target.sources)
        return any(n.endswith(suffix) for p in patterns for n in (p, *expand(self.cell.root, p)))

    def _through_build(self, kind: Literal["wheel", "sdist"], needs: list[str], to: Path) -> Path:
        from wheelkiln.pipeline.frontend import Frontend

        selection = self.cell.selection.config_settings()
        frontend = Frontend(
            self._on_running_python(), selection, usage_status=ConfigError.exit_code
        )
        return frontend.build(frontend.python_with(needs), kind, to)

    def _on_running_python(self) -> Cell:
        return self.cell._replace(env=self.cell.env.for_python(Python.running()))
