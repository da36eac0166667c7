"""`import-bazelrc`, against what Bazel itself made of small rc files."""

import json
import subprocess
from pathlib import Path

import pytest

from wheelkiln.config.explanation import explanation
from wheelkiln.config.project import load_project
from wheelkiln.config.resolve import resolve
from wheelkiln.config.selection import Selection
from wheelkiln.errors import ConfigError
from wheelkiln.migrate.bazelrc.importing import import_bazelrc

LINES = Path(__file__).with_name("bazel-verdicts.jsonl").read_text().splitlines()
CASES = {case["name"]: case for case in map(json.loads, LINES)}
DO_NOT_APPLY = {
    "repeat": "It is about Bazel's command line. Here a config named twice adds its flags once.",
    "platform_twice": "The switch is given on Bazel's command line, and there is none here.",
    "platform_disabled_by_config": "A config cannot undo flags. The import says so.",
    "bom": "Bazel loses the first line to a byte order mark. The import keeps it.",
}


def settings(project, *configs):
    resolved = resolve(load_project(project.root), Selection(None, configs), {})
    return {key: entry["value"] for key, entry in explanation(resolved)["settings"].items()}


def imported(project, text, others=None):
    project.write(
        {name: content.encode() for name, content in {".bazelrc": text, **(others or {})}.items()}
    )
    result = import_bazelrc(project.root, project.root / ".bazelrc", force=False)
    project.write({"wheelkiln.yaml": f"defaults: {{uses: [{result.base or ''}]}}"})
    return result


def as_configs(project, arguments):
    """Bazel's command line as a list of configs."""
    words = iter(arguments)
    for number, word in enumerate(words):
        option, _, value = word.partition("=")
        value = value or next(words)
        if option != "--config":
            project.write(
                {
                    f"configs/cli{number}.yaml": json.dumps(
                        {"mode" if option == "-c" else "copts": value}
                    )
                }
            )
        yield value if option == "--config" else f"cli{number}"


@pytest.mark.parametrize(
    "name", [n for n, c in CASES.items() if c["flags"] is not None and n not in DO_NOT_APPLY]
)
def test_the_final_values_are_bazels(project, name):
    case = CASES[name]
    imported(project, case["bazelrc"], case["other_files"])

    def given(option):
        return [flag.partition("=")[2] for flag in case["flags"] if flag.startswith(f"{option}=")]

    ours = settings(project, *as_configs(project, case["args"]))
    assert ours["copts"] == [flag for flag in given("--copt") if flag]
    assert ours["mode"] == ["opt", *given("--compilation_mode")][-1]
    assert ours["env"] == dict(
        pair.split("=") for pair in given("--repo_env") + given("--action_env")
    )


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case["flags"] is None])
def test_what_bazel_refuses_is_listed_or_cannot_be_selected(project, name):
    case = CASES[name]
    try:
        result = imported(project, case["bazelrc"], case["other_files"])
    except ConfigError as error:
        assert "no options to import" in str(error)
        return
    comments = "".join(path.read_text() for path in project.root.glob("configs/*"))
    assert all(f"{item.location}: {item.text}" in comments for item in result.leftovers)
    if not result.leftovers:
        with pytest.raises(ConfigError, match="there is no config"):
            settings(project, *as_configs(project, case["args"]))


def test_the_cases_that_do_not_apply_behave_as_stated(project):
    result = imported(project, CASES["platform_disabled_by_config"]["bazelrc"] + "#\n")
    assert [item.reason for item in result.leftovers] == [
        "cannot change what the unconditional lines did"
    ]
    assert DO_NOT_APPLY.keys() <= CASES.keys()


def test_tensorflows_cuda_clang_is_the_built_in_one(project):
    built_in = settings(project, "cuda_clang")
    text = """
build:cuda --@local_config_cuda//:enable_cuda
build:tensorrt --repo_env TF_NEED_TENSORRT=1
build:cuda_clang --config=cuda
build:cuda_clang --config=tensorrt
build:cuda_clang --action_env=TF_CUDA_CLANG="1"
build:cuda_clang --@local_config_cuda//:cuda_compiler=clang
build:cuda_clang --repo_env=TF_CUDA_COMPUTE_CAPABILITIES="sm_60,sm_70,sm_80,sm_89,compute_90"
"""
    assert imported(project, text).leftovers == []
    assert settings(project, "cuda_clang") == built_in
    written = (project.root / "configs/cuda_clang.yaml").read_text()
    assert 'replace: true\nuses: ["cuda", "tensorrt"]' in written


def test_per_file_flags_the_host_compiler_and_dotted_capabilities(project):
    text = r"""
build:a --per_file_copt=+.*,-core/.*@-g0,-Wl\\,-x --linkopt=-s --cxxopt=-fno-rtti --strip=never
build:a --action_env=TF_NVCC_CLANG=1 --repo_env HERMETIC_CUDA_COMPUTE_CAPABILITIES=7.5,8.0
"""
    imported(project, text)
    found = settings(project, "a")
    assert found["per_file"] == [
        {"regex": [".*"], "exclude_regex": ["core/.*"], "copts": ["-g0", "-Wl,-x"]}
    ]
    assert (found["linkopts"], found["cxxopts"], found["strip"]) == (["-s"], ["-fno-rtti"], "off")
    assert (found["host_compiler"], found["cuda.capabilities"]) == (
        "clang",
        ["sm_75", "compute_80"],
    )


def test_the_command_lists_leftovers_and_overwrites_nothing(project):
    project.write({".bazelrc": "build:a --copt=A --define=k=v\n", "configs/a.yaml": "mode: dbg"})
    assert "--force" in project.run("import-bazelrc", ".bazelrc", status=2).stderr
    assert (project.root / "configs/a.yaml").read_text() == "mode: dbg"
    assert ".bazelrc:1: --define=k=v" in project.run("import-bazelrc", ".bazelrc", "--force").stdout


def everything_written(project):
    """Return what the import prints, with the configs that it writes."""
    printed = project.run("import-bazelrc", ".bazelrc").stdout
    return printed + "".join(path.read_text() for path in project.root.glob("configs/*"))


@pytest.mark.parametrize(
    ("imported_file", "reason"),
    [
        ("%workspace%/user.bazelrc", "git ignores the file"),
        ("local/mine.rc", "git ignores the file"),
        ("%workspace%/../home.bazelrc", "outside the repository"),
    ],
)
def test_a_private_import_is_skipped_and_named(project, imported_file, reason):
    private = "build --copt=-DPRIVATE"
    project.write({"user.bazelrc": private, "local/mine.rc": private, "../home.bazelrc": private})
    project.write({".gitignore": "user.bazelrc\nlocal/", "team.rc": "build --copt=-DSHARED"})
    project.write({".bazelrc": f"try-import {imported_file}\nimport team.rc"})
    subprocess.run(["git", "init", "-q"], cwd=project.root, check=True)
    written = everything_written(project)
    assert "PRIVATE" not in written and "-DSHARED" in written
    assert f".bazelrc:1: try-import {imported_file} is skipped" in written and reason in written


def test_an_import_from_elsewhere_in_the_repository_is_read(project):
    project.write({".bazelrc": "import %workspace%/../all.rc", "../all.rc": "build --copt=-DALL"})
    subprocess.run(["git", "init", "-q"], cwd=project.root.parent, check=True)
    assert "-DALL" in everything_written(project)


@pytest.mark.parametrize(
    "line",
    [
        "build --remote_header=x-api-key=hush",
        "build --bes_header x-org=hush",
        "build '--remote_exec_header=Authorization=Bearer hush'",
        "build --action_env=HF_TOKEN=hush",
        "build --repo_env PIP_INDEX_URL=https://me:hush@example.org/simple",
        "build --remote_cache=grpcs://me:hush@example.org",
        "build --define=api_key=hush",
        "test --test_env DB_PASSWORD=hush --test_output=errors",
    ],
)
def test_a_secret_is_neither_written_nor_printed(project, line):
    project.write({".bazelrc": f"{line}\nbuild --copt=-DMAX_TOKENS=5 --action_env=LANG=C"})
    written = everything_written(project)
    assert "hush" not in written and "***" in written
    assert "-DMAX_TOKENS=5" in written and '"LANG": "C"' in written
