"""What `compile` says about an editable install."""

from types import SimpleNamespace

import pytest

from wheelkiln.pipeline import editable


@pytest.mark.parametrize(
    ("installed", "is_told"),
    [("build/cuda-cp311", True), ("build/cpu-cp311", False), ("other/build/cuda-cp311", False)],
)
def test_compiling_another_build_than_the_installed_one_is_told(
    tmp_path, monkeypatch, capsys, installed, is_told
):
    monkeypatch.syspath_prepend(tmp_path / installed / "editable")
    editable.refresh(SimpleNamespace(root=tmp_path, build_directory="build/cpu-cp311"), None)
    assert (f"install uses {tmp_path / installed}," in capsys.readouterr().err) == is_told
