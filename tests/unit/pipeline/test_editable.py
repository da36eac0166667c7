"""What `compile` says about an editable install."""

import pytest

from wheelkiln.pipeline.backends.own import editable


@pytest.mark.parametrize(
    ("installed", "is_told"),
    [("build/cuda-cp311", True), ("build/cpu-cp311", False), ("other/build/cuda-cp311", False)],
)
def test_compiling_another_build_than_the_installed_one_is_told(
    tmp_path, monkeypatch, capsys, installed, is_told
):
    monkeypatch.syspath_prepend(tmp_path / installed / "editable")
    editable._note_install_of_other_cell(tmp_path / "build/cpu-cp311/editable")
    assert (f"install uses {tmp_path / installed}," in capsys.readouterr().err) == is_told
