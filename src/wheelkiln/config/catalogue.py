"""The named configs that a project can select. A file is parsed only when it is asked for."""

import os
from pathlib import Path

from wheelkiln.config import yamlfile
from wheelkiln.config.layers import CONFIG_FILE, Layer
from wheelkiln.errors import ConfigError, Location, Problems, suggestion

_PACKAGE = Path(__file__).resolve().parent.parent


def shipped(name: str) -> Path:
    """A directory that a wheel has inside the package, and a checkout at its top."""
    return next(f for f in (_PACKAGE / name, _PACKAGE.parents[1] / name) if f.is_dir())


_BUILT_IN = shipped("configs")


def yaml_file(directory: Path, name: str, shown_directory: str = "") -> Path | None:
    """NAME.yaml or NAME.yml."""
    found = [path for end in (".yaml", ".yml") if (path := directory / f"{name}{end}").is_file()]
    if len(found) > 1:
        message = f"{found[1].name} exists too, and only one of them can count."
        hint = "Join them, or remove one."
        raise ConfigError(message, hint, at=Location(f"{shown_directory}{found[0].name}"))
    return found[0] if found else None


class Catalogue:
    def __init__(self, root: Path) -> None:
        self._directories = {"wheelkiln/configs/": _BUILT_IN, "configs/": root / "configs"}
        if root / "configs" == _BUILT_IN:
            del self._directories["configs/"]
        self._layers: dict[str, tuple[Layer, ...]] = {}

    def names(self) -> list[str]:
        files = (
            path for directory in self._directories.values() for path in directory.glob("*.y*ml")
        )
        return sorted({path.stem for path in files if path.suffix in (".yaml", ".yml")})

    @staticmethod
    def built_in_names() -> set[str]:
        return {path.stem for path in _BUILT_IN.glob("*.yaml")}

    def files(self, name: str) -> dict[str, Path]:
        """By the name that messages show. The built-in file comes first."""
        return {
            f"{shown}{path.name}": path
            for shown, directory in self._directories.items()
            if "/" not in name
            and (path := yaml_file(directory, name, shown))
            and path.name in os.listdir(directory)  # Windows would also find OPT.yaml.
        }

    def layers(self, name: str, named_at: Location | None) -> tuple[Layer, ...]:
        if name not in self._layers:
            self._layers[name] = self._load(name, named_at)
        return self._layers[name]

    def _load(self, name: str, named_at: Location | None) -> tuple[Layer, ...]:
        if not (files := self.files(name)):
            message = f"there is no config {name}: no file configs/{name}.yaml, and none built in."
            raise ConfigError(message, suggestion(name, self.names()), at=named_at)
        problems = Problems()
        layers = []
        for shown, path in files.items():
            with problems.gathering():
                layers.append(CONFIG_FILE.read(yamlfile.load(path, shown, problems), "a config"))
        problems.raise_any()
        return (layers[-1],) if _stands_alone(name, layers[-1]) else tuple(layers)


def _stands_alone(name: str, own: Layer) -> bool:
    """Projects had a config named rocm before one was built in, and it keeps its meaning."""
    keys = (assignment.setting.key for assignment in own.assignments)
    return own.replace or (name == "rocm" and not any(key.startswith("rocm.") for key in keys))
