"""A per_file rule or an entry of forbid_deps does not lose its effect by its spelling."""

import pytest

from wheelkiln.errors import ConfigError

TARGETS = """\
generate: {made.cpp: {command: [python, gen.py]}}
extensions:
  demo._core:
    sources: [m.cpp, sub/b.cpp, inc/a.h]
    when: {cuda: {sources: [k.cu, made.cpp]}}
"""


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("match: sub/B.cpp", "the file is sub/b.cpp"),
        ("match: [m.cpp, sub/bb.cpp]", "Did you mean sub/b.cpp?"),
        ("match: .cpp", "write *.cpp"),
        ("match: a.c", "no source of any build"),
        ("match: '*.h'", "no source of any build"),
        ("regex: nothing", "no source of any build"),
        ("match: m.cpp, exclude: '*.cpp'", "no source of any build"),
        ("exclude: Sub/*", "the file is sub/b.cpp"),
    ],
)
def test_a_rule_that_misses_its_sources_is_refused(plan, rule, said):
    with pytest.raises(ConfigError) as caught:
        plan(f"{TARGETS}defaults: {{per_file: [{{{rule}, copts: -Os}}]}}")
    (problem,) = caught.value.problems
    assert problem.location.line == 6
    assert said in str(problem)


@pytest.mark.parametrize(
    ("rule", "sources"),
    [
        ("match: k.cu", set()),
        ("match: made.cpp", set()),
        ("match: [m.cpp, '*.cc'], exclude: [vendor/*], exclude_regex: vendor", {"m.cpp"}),
    ],
)
def test_a_rule_may_be_for_other_builds_and_have_patterns_to_spare(plan, rule, sources):
    planned = plan(f"{TARGETS}defaults: {{per_file: [{{{rule}, copts: -Os}}]}}")
    assert {step.label for step in planned.steps if "-Os" in step.arguments} == sources


@pytest.mark.parametrize("name", ["CUDA", "cudart", "libcudart"])
def test_forbid_deps_knows_a_library_by_each_of_its_names(plan, name):
    target = f"{{sources: [m.cpp, k.cu], forbid_deps: [{name}]}}"
    with pytest.raises(ConfigError, match=f"must not depend on {name}"):
        plan(f"extensions: {{demo._core: {target}}}", "cuda.enable=on")
