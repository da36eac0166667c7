"""The GPU kit's command over a fake driver and runtime, which make each of its comparisons fail."""

import json
import runpy
import shutil
import sys

import pytest
from support.commands import run
from support.fake_cuda import KIT_SOURCES, build_driver, build_extension
from support.wheels import make_wheel

# A wish is for one unit's launch. After a slash comes another for when the JIT is off.
PACKAGE = """
import os
os.environ["FAKE_BUILD"] = "{build}"
for unit, wish in enumerate("{wishes}".split()):
    is_jit_off = os.environ.get("CUDA_DISABLE_PTX_JIT") == "1"
    os.environ[f"FAKE_UNIT{{unit}}"] = wish.split("/")[-1 if is_jit_off else 0]
"""
LAUNCHES = {"native": "0 0 0", "jit": "0 0/223 0", "partial": "0 209 0", "none": "209 209 209"}
UNITS = {"native": 3, "jit": 3, "partial": 2, "none": 0, "unknown": 0}


def said(verdict):
    return {"9.0": [verdict, UNITS[verdict], 3]}


@pytest.fixture(scope="module")
def binaries(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fake-cuda")
    table = runpy.run_path(KIT_SOURCES / "runner/arithmetic.py")["TABLE"]
    return build_extension(directory / "csrc", table), build_driver(directory)


class Kit:
    def __init__(self, directory, binaries):
        self.root = shutil.copytree(KIT_SOURCES / "runner", directory / "kit")
        self.libraries = directory / "driver"
        self.extension, self.driver = binaries
        self.cases = []

    def add(self, verdict, wishes, *, name="case", build=0, files=None, **keys):
        members = {
            "kit/__init__.py": PACKAGE.format(wishes=wishes, build=build).encode(),
            "kit/_core.so": self.extension,
        }
        wheel = make_wheel(self.root / name, members | (files or {}))
        builds = [{"torch": "", "cuda": "", "verdicts": {"520": said(verdict)}}]
        case = {"name": name, "about": "", "wheels": [f"{name}/{wheel.name}"], "builds": builds}
        self.cases.append(case | {"needs_torch": False} | keys)
        return wheel

    def run(self, *arguments, status, gpu="90", driver="580.1.2", env=None):
        """Returns the output, and leaves the report and its first case in attributes."""
        (self.root / "kit.json").write_text(json.dumps({"made_by": "a test", "cases": self.cases}))
        shutil.rmtree(self.libraries, ignore_errors=True)
        self.libraries.mkdir()
        library = self.libraries / f"libcuda.so.{driver}"
        library.write_bytes(self.driver)
        for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
            (self.libraries / name).symlink_to(library)
        env = {"LD_LIBRARY_PATH": self.libraries, "FAKE_GPU": gpu, **(env or {})}
        command = (sys.executable, self.root / "run.py", *arguments)
        output = run(*command, cwd=self.root.parent, env=env, status=status).output
        path = self.root.parent / "gpu-kit-report.json"
        self.report = json.loads(path.read_bytes()) if path.exists() else {"cases": []}
        self.first = next(iter(self.report["cases"]), None)
        return output

    @property
    def results(self):
        return {case["name"]: case["result"] for case in self.report["cases"]}


@pytest.fixture
def kit(tmp_path, binaries):
    return Kit(tmp_path, binaries)


def test_each_verdict_agrees_with_its_own_launches(kit):
    for verdict, wishes in LAUNCHES.items():
        kit.add(verdict, wishes, name=verdict)

    # The user's own setting would turn "jit" into "partial".
    output = kit.run(status=0, env={"CUDA_DISABLE_PTX_JIT": "1"})

    assert kit.results == dict.fromkeys(LAUNCHES, "agrees")
    assert kit.report["gpu"] == {"name": "Fake GPU", "capability": "9.0", "driver": "580.1.2"}
    assert kit.report["exit_code"] == 0
    assert [launch["arch"] for launch in kit.first["launches"]] == [900, 900, 900]
    assert "jit jit jit 3 of 3 2 of 3" in " ".join(output.split())


@pytest.mark.parametrize("verdict", LAUNCHES)
def test_each_verdict_differs_from_all_other_launches(kit, verdict):
    others = [other for other in LAUNCHES if other != verdict]
    for other in others:
        kit.add(verdict, LAUNCHES[other], name=other)

    output = kit.run(status=1)

    assert kit.results == dict.fromkeys(others, "DIFFERS")
    assert [case["observed"] for case in kit.report["cases"]] == others
    assert output.count(f"gpus says {verdict}") == 3


@pytest.mark.parametrize(
    ("verdict", "wishes", "result", "explanation"),
    [
        ("partial", "0 209 209", "DIFFERS", "with 2 of 3 units"),
        ("native", "0 0 wrong", "WRONG NUMBERS", "Unit 2 gave 1 wrong"),
        ("native", "idle 0 0", "WRONG NUMBERS", "Unit 0 gave 20,001 wrong"),
        ("native", "0 0/wrong 0", "WRONG NUMBERS", "With the JIT off: Unit 1"),
        ("partial", "0 209 wrong", "WRONG NUMBERS", "Unit 2"),
        ("unknown", "wrong 0 0", "WRONG NUMBERS", "Unit 0"),
        ("none", "2 2 2", "FAILED", "(2)"),  # Being out of memory bears out no verdict.
        ("none", "200 200 200", "FAILED", "(200)"),  # Nor does a damaged image.
        ("jit", "0/2 0 0", "FAILED", "With the JIT off"),
        ("native", "0 0 late", "FAILED", "(700)"),
        ("none", "209 209 crash", "FAILED", "signal 9"),
        ("none", "quit 0 0", "FAILED", "without a result"),
    ],
)
def test_a_fault_is_named_and_fails_the_kit(kit, verdict, wishes, result, explanation):
    kit.add(verdict, wishes)

    output = kit.run(status=1)

    assert kit.first["result"] == result
    assert explanation in kit.first["explanation"] and explanation in output


def test_a_case_that_hangs_is_ended_and_the_next_one_runs(kit):
    kit.add("native", "0 hang 0", name="hangs")
    kit.add("none", LAUNCHES["none"], name="next")

    kit.run("--timeout=5", status=1)

    assert kit.results == {"hangs": "FAILED", "next": "agrees"}
    assert "did not end within 5 s" in kit.first["explanation"]


def test_no_case_starts_after_the_time_limit(kit):
    kit.add("native", "hang 0 0", name="hangs")
    kit.add("native", "0 0 0", name="late")

    assert "time was up" in kit.run("--time-limit=4", status=1)
    assert kit.results == {"hangs": "FAILED", "late": "FAILED"}


@pytest.mark.parametrize(
    ("driver", "nvml", "verdict"),
    [
        ("470.1", "", "none"),
        ("565.1", "", "partial"),
        ("580.1", "550.1", "native"),  # as with a forward compatibility package
        ("615.1", "", "native"),
        ("unversioned", "550.1", "partial"),
        ("unversioned", "", "native"),
    ],
)
def test_the_verdict_is_that_for_the_machines_driver(kit, driver, nvml, verdict):
    verdicts = {"520": said("none"), "550": said("partial"), "580": said("native")}
    kit.add(verdict, LAUNCHES[verdict], builds=[{"torch": "", "cuda": "", "verdicts": verdicts}])

    kit.run(status=0, driver=driver, env={"FAKE_NVML": nvml} if nvml else {})

    assert kit.first["gpus"]["verdict"] == verdict


@pytest.mark.parametrize(("verdict", "gpu"), [("native", "88"), ("unknown", "90")])
def test_a_run_with_no_verdict_to_compare_is_no_success(kit, verdict, gpu):
    kit.add(verdict, "0 0 0")

    kit.run(status=2, gpu=gpu)

    assert (kit.first["result"], kit.first["observed"]) == ("NO VERDICT", "native")


def test_the_build_for_the_torch_that_is_present_is_loaded_and_judged(kit):
    builds = [
        {"torch": "1.88", "cuda": "", "verdicts": {"520": said("none")}},
        {"torch": "1.89", "cuda": "", "verdicts": {"520": said("native")}},
    ]
    torch = {"torch/__init__.py": b"__version__ = '1.89.0'"}
    kit.add("native", "0 0 0", name="right", build=89, files=torch, builds=builds)
    kit.add("native", "0 0 0", name="wrong", build=88, files=torch, builds=builds)

    assert "Beside torch 1.89, the build for minor 88" in kit.run(status=1)
    assert kit.results == {"right": "agrees", "wrong": "FAILED"}


@pytest.mark.parametrize(
    ("torch", "found"),
    [
        ("raise ModuleNotFoundError(name='torch')", "no torch"),
        ("__version__ = '2.12.0'\nclass version: cuda = '13.0'", "torch 2.12.0 with CUDA 13"),
        ("__version__ = '2.11.0'\nclass version: cuda = '12.8'", "torch 2.11.0 with CUDA 12"),
        ("__version__ = '2.11.0'\nclass version: cuda = None", "torch 2.11.0 with no CUDA"),
    ],
)
def test_the_case_for_a_real_torch_is_skipped_aloud_beside_any_other(kit, tmp_path, torch, found):
    (tmp_path / "torch.py").write_text(torch)
    builds = [{"torch": "2.11", "cuda": "13", "verdicts": {"520": said("native")}}]
    kit.add("native", "0 0 0", name="torch", builds=builds, needs_torch=True)
    kit.add("none", LAUNCHES["none"], name="other")

    output = kit.run(status=0, env={"PYTHONPATH": tmp_path})

    assert kit.results == {"torch": "SKIPPED", "other": "agrees"}
    assert f"It needs torch 2.11 with CUDA 13, and this Python has {found}." in output


def test_without_a_gpu_it_stops_at_the_launch_and_says_so(kit):
    kit.add("none", "100 100 100")

    output = kit.run(status=77, gpu="absent")

    assert kit.first["result"] == "reached the launch" and kit.first["gpus"] is None
    assert "CUDA_ERROR_NO_DEVICE" in output and "No kernel ran" in output


def test_the_lack_of_a_gpu_hides_no_fault(kit):
    kit.add("native", "0 0 0", name="launches")
    broken = {"kit/__init__.py": b"import sys; sys.exit('A part is missing.')"}
    kit.add("native", "", name="unloadable", files=broken)
    kit.add("native", "", name="damaged").write_bytes(b"PK")

    output = kit.run(status=1, gpu="absent")

    assert kit.results == dict.fromkeys(["launches", "unloadable", "damaged"], "FAILED")
    assert "A part is missing." in output and "cannot be unpacked" in output


@pytest.mark.parametrize("gpu", ["hang", "crash"])
def test_a_broken_driver_is_not_taken_for_a_missing_gpu(kit, gpu):
    kit.add("native", "0 0 0")

    assert "Nothing was tried" in kit.run("--timeout=0.5", status=1, gpu=gpu)
    assert kit.report["exit_code"] == 1


def test_cases_are_chosen_by_name_and_mistakes_are_refused(kit):
    kit.add("none", "0 0 0", name="bad")
    kit.add("none", LAUNCHES["none"], name="good")

    kit.run("good", status=0)

    assert kit.results == {"good": "agrees"}
    assert "The cases are bad, good." in kit.run("ugly", status=2)
    assert "--report" in kit.run("--report=missing/report.json", status=2)
