"""How many threads one call of a GPU compiler runs."""

import pytest

from wheelkiln.planner.stacks import threads


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-O3 -time 4 -DX=--threads=4 -Xcompiler=-t4", 1),
        ("--threads=4", 4),
        ("--threads 4", 4),
        ("-t 4", 4),
        ("-t4", 4),
        ("-t=4", 4),
        ("--threads=8 -t 2", 2),
        ("--threads 0", 5),
        ("--split-compile=0", 16),
        ("-split-compile 3", 3),
        ("--split-compile-extended=3 --threads=2", 6),
        ("--options-file options", 7),
        ("--offload-jobs=3", 3),
    ],
)
def test_every_spelling_counts(tmp_path, monkeypatch, flags, expected):
    monkeypatch.setattr(threads, "available_cpus", lambda: 16)
    (tmp_path / "options").write_text('"--threads" "7"')
    assert threads.count_threads(flags.split(), tmp_path, architecture_count=5) == expected
