"""The audit of HIP code, on bundles of a chosen shape."""

import io
import struct
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.bundles import compressed, elf_with, hip_object, padded, plain
from support.gpu_code import wheel_of
from support.project import PYPROJECT
from support.properties import seeded
from support.reports import messages, report
from support.wheels import make_wheel, patched

from wheelkiln.audit.breakdown import Breakdown
from wheelkiln.binary.sections import Unreadable
from wheelkiln.gpu.amd import bundles

NAME = "demo/kernels.o"
TWO = plain("gfx90a:xnack-", "gfx942")
FORMS = {
    "plain": TWO,
    "zlib": compressed(TWO, 1, 0),
    **{f"version {version}": compressed(TWO, version) for version in (1, 2, 3)},
}


def hip_wheel(tmp_path, *units):
    return make_wheel(tmp_path, {NAME: hip_object(*units)})


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_targets_and_bytes(project, tmp_path, form):
    wheel = hip_wheel(tmp_path, FORMS[form], FORMS[form])
    found = report(project, wheel)

    assert found["gpu_code_expanded"] == {NAME: {"gfx90a": 6000, "gfx942": 6200}}
    assert found["estimated"] == ([] if form == "plain" else ["gfx90a", "gfx942"])
    assert sum((found["gpu_code"] | found["other"]).values()) == wheel.stat().st_size
    assert ("are estimates" in project.run("size", wheel).stdout) == (form != "plain")


def test_verdicts_are_by_unit_and_a_family_counts(project, tmp_path):
    wheel = hip_wheel(
        tmp_path, plain("gfx942", "gfx90a:xnack+", "gfx11-generic"), plain("gfx942", "gfx1100")
    )
    found = report(project, wheel, "--require=GFX942,gfx1100", command="gpus")

    verdicts = found["libraries"][NAME]
    assert {gpu for gpu in verdicts if verdicts[gpu] == "native"} == {"gfx942", "gfx1100"}
    assert (verdicts["gfx1153"], verdicts["gfx1030"]) == ("partial", "none")
    assert found["units"][NAME]["gfx90a"] == [0, 2]
    assert all(gpu.startswith("gfx") for gpu in verdicts)
    said = project.run("gpus", wheel, "--require=gfx90a", status=1)
    assert "gfx90a:xnack+ runs only on a GPU in that mode" in said.stdout
    assert "is partial on gfx90a (MI210, MI250)" in said.stderr
    assert "no GPU code for NVIDIA" in project.run("gpus", wheel, "--require=8.0", status=1).stderr


@pytest.mark.parametrize(
    ("targets", "gpu", "verdict"),
    [
        ("gfx11-7-generic", "gfx1171", "native"),
        ("gfx11-generic", "gfx1171", "none"),
        ("gfx12-5-generic", "gfx1251", "native"),
        ("gfx13-generic", "gfx1310", "native"),
        ("gfx14-generic", "gfx1410", "unknown"),
        ("gfx14-generic", "gfx1310", "none"),
        ("some-new-kind", "gfx942", "unknown"),
        ("gfx942:sramecc+:xnack-", "gfx942", "native"),
        ("gfx942:xnack+", "gfx942", "unknown"),
        ("gfx942:sramecc-", "gfx942", "unknown"),
        ("gfx942:xnack+ gfx942:xnack-", "gfx942", "native"),
        ("gfx942:xnack+ gfx9-4-generic", "gfx942", "native"),
        ("gfx942:xnack+", "gfx942:xnack+", "native"),
        ("gfx942", "gfx942:xnack+", "native"),
        ("gfx942:xnack+", "gfx942:xnack-", "none"),
        ("gfx942:xnack-", "gfx942:xnack+", "none"),
    ],
)
def test_families_and_features_are_judged(project, tmp_path, targets, gpu, verdict):
    wheel = hip_wheel(tmp_path, plain(*targets.split()))
    said = project.run("gpus", wheel, "--require", gpu, status=int(verdict != "native")).stderr
    assert verdict == "native" or f"{NAME} is {verdict} on" in said


@pytest.mark.parametrize(
    ("held", "asked", "found"),
    [
        ("gfx90a:xnack+", "gfx90a:xnack+", []),
        ("gfx90a:xnack-", "gfx90a:xnack+", ["error"]),
        ("gfx90a:xnack+", "gfx90a", ["warning"]),
    ],
)
def test_check_judges_the_mode_that_the_project_asks_for(project, tmp_path, held, asked, found):
    config = f"defaults: {{uses: [rocm], rocm.targets: ['{asked}']}}\n"
    config += "libraries: {k: {sources: [k.hip]}}"
    project.write({"pyproject.toml": PYPROJECT, "wheelkiln.yaml": config, "k.hip": ""})
    project.write({"src/demo/__init__.py": ""})
    said = messages(project, hip_wheel(tmp_path, plain(held)), status=int("error" in found))
    assert [message.split()[0] for message in said if "units run" in message] == found


def with_spirv(bundle):
    """The bundle with SPIR-V in place of its entry for gfx-to-be-xy, whose ID is as long."""
    return bundle.replace(b"amdgcn-amd-amdhsa--gfx-to-be-xy", b"spirv64-amd-amdhsa--amdgcnspirv")


def test_spirv_is_compiled_for_any_gpu_and_stays_where_one_needs_it(project, tmp_path):
    wheel = hip_wheel(tmp_path, with_spirv(plain("gfx90a", "gfx942", "gfx-to-be-xy")))

    def shrunk(*options):
        return project.run("shrink", wheel, "-o", "out", "--json", *options).json

    verdicts = report(project, wheel, "--require=gfx1201", command="gpus")["libraries"][NAME]
    assert (verdicts["gfx942"], verdicts["gfx1201"]) == ("native", "jit")
    assert "ROCm 6.4 or later" in project.run("gpus", wheel).stdout
    assert shrunk("--drop=gfx90a")["changes"] == {"gfx90a": "jit"}
    assert shrunk("--drop=amdgcnspirv")["loses_later_gpus"]
    assert list(report(project, shrunk("--keep=gfx1100")["path"])["gpu_code"]) == ["amdgcnspirv"]
    limit = f"--limit={wheel.stat().st_size - 2000}c"
    assert "rocm.targets: [gfx942, amdgcnspirv]" in project.run("fit", wheel, limit).stdout


@pytest.mark.parametrize("option", ["--keep=gfx942", "--drop=gfx9-4-generic,gfx90a"])
@pytest.mark.parametrize(
    ("own", "needs_generic"),
    [
        ("gfx942:xnack+", True),
        ("gfx942:xnack-", True),
        ("gfx942:sramecc+", True),
        ("gfx942:xnack+ gfx942:xnack-", False),
        ("gfx942", False),
    ],
)
def test_a_kept_gpu_keeps_code_in_every_mode(project, tmp_path, own, needs_generic, option):
    wheel = hip_wheel(tmp_path, plain("gfx90a", "gfx9-4-generic", *own.split()))
    path = project.run("shrink", wheel, "-o", "out", "--json", option).json["path"]
    floor = project.run("fit", wheel, "--keep=gfx942", "--limit=1k", status=1).stderr

    expected = {*own.split(), *["gfx9-4-generic"] * needs_generic}
    assert set(report(project, path, command="gpus")["target_ids"]) == expected
    assert not needs_generic or "gfx9-4-generic" in floor


def test_each_vendors_code_is_judged_on_its_own_gpus(project, tmp_path):
    with zipfile.ZipFile(wheel_of(tmp_path, ["sm_70 sm_80"])) as archive:
        cuda = archive.read("demo/k.fatbin")
    wheel = make_wheel(tmp_path, {NAME: elf_with(nv_fatbin=cuda, hip_fatbin=TWO)})

    found = report(project, wheel, "--require=8.6,gfx942", command="gpus")["libraries"]
    project.run("size", wheel, "--html=page.html")
    kept = project.run("shrink", wheel, "-o", "out", "--keep=gfx942", "--json").json

    assert found[NAME]["8.6"] == found[f"{NAME} (AMD)"]["gfx942"] == "native"
    assert all(
        name in (project.root / "page.html").read_text("utf-8") for name in ("A100", "MI300")
    )
    assert kept["changes"] == {"gfx90a": "none"}
    assert list(report(project, kept["path"])["gpu_code"]) == ["sm_70", "sm_80", "gfx942"]


@pytest.mark.parametrize("pack", [bytes, compressed])
def test_fit_drops_old_targets_first(project, tmp_path, pack):
    wheel = hip_wheel(tmp_path, pack(plain("gfx906", "gfx90a:xnack-", "gfx942", "gfx1100")))
    limit = f"--limit={wheel.stat().st_size - 2000}c"

    said = project.run("fit", wheel, limit).stdout

    assert said.index("rocm.targets: [gfx90a:xnack-, gfx942, gfx1100]") < said.index("2. About")
    assert ("--drop gfx906" in said) == (pack is bytes)
    plans = project.run("fit", wheel, limit, "--keep=gfx906", "--json").json["plans"]
    assert plans and all("gfx906" in plan["capabilities"] for plan in plans)


@pytest.mark.parametrize(
    ("odd", "named"),
    [
        (compressed(TWO), "one compressed stream for all targets"),
        (patched(TWO, 8000, b"stray"), "bytes that belong to no entry"),
    ],
    ids=["compressed", "stray"],
)
def test_shrink_leaves_a_bundle_that_it_cannot_edit_alone(project, tmp_path, odd, named):
    wheel = hip_wheel(tmp_path, TWO, odd)
    result = project.run("shrink", wheel, "-o", "out", "--drop=gfx942", "--json")

    assert f"1 container with {named}" in result.stderr
    takes_a_rebuild = "still have gfx942. To remove that code, build again" in result.stderr
    assert takes_a_rebuild == odd.startswith(b"CCOB")
    assert result.json["changes"] == {"gfx942": "partial"}


def both_vendors(tmp_path):
    with zipfile.ZipFile(wheel_of(tmp_path, ["sm_80 sm_90"], 3000)) as archive:
        cuda = archive.read("demo/k.fatbin")
    hip = hip_object(compressed(plain("gfx1011", "gfx1012", "gfx1033", "gfx1034", "gfx942")))
    return make_wheel(tmp_path, {NAME: hip, "demo/k.fatbin": cuda})


def test_compressed_bundles_do_not_hide_the_lists_that_shrink_can_apply(project, tmp_path):
    wheel = both_vendors(tmp_path)
    limit = f"--limit={wheel.stat().st_size - 1500}c"

    advice = project.run("fit", wheel, limit).stdout
    assert "The first takes a rebuild" in advice and "--drop sm_" in advice
    refusal = project.run("shrink", wheel, "-o", "out", limit, status=1).stderr
    project.run(
        "shrink", wheel, "-o", "out", limit, "--drop", refusal.split("--drop")[1].split()[0]
    )


def test_needs_does_not_ask_for_the_gpus_of_both_vendors(project, tmp_path, monkeypatch):
    monkeypatch.setattr(Breakdown, "oldest_driver", 580)
    said = project.run("needs", both_vendors(tmp_path)).stdout
    assert "for its CUDA code, NVIDIA's driver 580" in said and "for its HIP code, an AMD" in said


@pytest.mark.parametrize(
    ("word", "said"),
    [
        ("gfx9", "no target of AMD's"),
        ("gfx90a:xnack", "with + or -"),
        ("amdgcnspirv", "names no GPU"),
        ("mi300", "Did you mean gfx942?"),
    ],
)
def test_a_wrong_target_gets_the_right_one(project, tmp_path, word, said):
    assert said in project.run("gpus", hip_wheel(tmp_path, TWO), "--require", word, status=2).stderr


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (hip_object(patched(TWO, 24, struct.pack("<Q", 1 << 60))), "corrupt offload bundle"),
        (hip_object(patched(TWO, 40, struct.pack("<Q", 4000))), "corrupt offload bundle"),
        (hip_object(TWO[:5000]), "corrupt offload bundle"),
        (hip_object(patched(FORMS["version 2"], 4, b"\4")), "unknown version 4"),
        (hip_object(patched(FORMS["version 2"], 24, b"junk")), "corrupt compressed bundle"),
        (b"!<arch>\n" + TWO, "GPU code in a static library"),
        (TWO, "loose offload bundle"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_never_taken_for_no_code(project, tmp_path, content, fault):
    assert fault in report(project, make_wheel(tmp_path, {NAME: content}))["unreadable"][NAME]


def test_the_limit_on_images_holds(monkeypatch):
    monkeypatch.setattr(bundles, "MAX_IMAGES", 5)
    with pytest.raises(Unreadable, match="over 5 GPU images"):
        list(bundles.containers(io.BytesIO(data := padded(TWO) * 2), 0, len(data)))


@seeded
@given(
    st.sampled_from(list(FORMS.values())), st.integers(0, 220), st.binary(min_size=1, max_size=8)
)
def test_a_damaged_bundle_is_refused_or_stays_inside_its_section(bundle, offset, new):
    data = patched(bundle, offset, new)
    try:
        found = list(bundles.containers(io.BytesIO(data), 0, len(data)))
    except Unreadable:
        return
    assert all(0 <= i.start <= i.end <= len(data) for images in found for i in images)
