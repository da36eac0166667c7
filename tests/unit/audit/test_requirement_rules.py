"""Requirements that cannot all be met."""

import pytest
from support.reports import messages, report
from support.wheels import HEAD, make_wheel

pytestmark = pytest.mark.in_process


@pytest.mark.parametrize(
    ("requirements", "severity"),
    [
        (["torch==2.9.1", "Torch==2.13.*"], "error"),
        (["torch>=2.9,<2.8"], "error"),
        (["torch>=2.8", "torch==2.8.0a0"], "error"),
        (["torch==2.8.*", "torch!=2.8.*"], "error"),
        (["torch~=2.8.1", "torch>=2.9; sys_platform == 'linux'"], "error"),
        (["torch<2.8; python_version >= '3.12'", "torch>2.9; python_version < '3.13'"], "error"),
        (["torch>=2", "torch<2; extra == 'old'"], "warning"),
        (["torch==2.8.*", "torch==2.8.0a0"], ""),
        (["torch==2.8.*", "torch==2.8.1+cpu", "torch==2.8.1"], ""),
        (["torch>2.8", "torch<2.8.1"], ""),
        (["torch>2.8.0a1", "torch<2.8.0a3"], ""),
        (["torch>=2.8,!=2.8.*", "torch"], ""),
        (["torch<2", "torch!=0"], ""),
        (["torch>1!2", "torch===any"], ""),
        (["torch<2; python_version < '3.12'", "torch>=2; python_version >= '3.12'"], ""),
        (["torch<2; python_version < '3.10'", "torch>=2"], ""),
        (["torch<2; extra == 'old'", "torch>=2; extra == 'new'"], ""),
    ],
)
def test_requirements_that_no_version_meets(project, requirements, severity):
    fields = "Requires-Python: >=3.10\nProvides-Extra: old\nProvides-Extra: new\n"
    fields += "".join(f"Requires-Dist: {text}\n" for text in requirements)
    wheel = make_wheel(project.root, metadata=HEAD + fields)
    said = messages(project, wheel, status=int(severity == "error"))
    expected = [f"{severity} No version of torch"] if severity else []
    assert [message.partition(" meets ")[0] for message in said] == expected


@pytest.mark.parametrize(
    ("tag", "marker", "applies"),
    [
        ("py3-none-macosx_14_0_arm64", "platform_machine == 'x86_64'", False),
        ("py3-none-macosx_14_0_arm64", "platform_machine == 'arm64'", True),
        ("py3-none-macosx_14_0_x86_64", "platform_machine == 'x86_64'", True),
        ("py3-none-win_amd64", "platform_machine == 'x86_64'", False),
        ("py3-none-win_amd64", "platform_machine == 'AMD64'", True),
        ("py3-none-win_arm64", "platform_machine == 'ARM64'", True),
        ("py3-none-manylinux_2_28_aarch64", "platform_machine == 'x86_64'", False),
        ("py3-none-any", "python_version < '3.9'", False),
        ("cp38-cp38-linux_x86_64", "python_version < '3.9'", True),
        ("cp311-abi3-linux_x86_64", "python_version < '3.11'", False),
    ],
)
def test_check_and_needs_agree_on_whether_a_marker_applies(project, tag, marker, applies):
    fields = f"Requires-Dist: torch>=2.4\nRequires-Dist: torch<2.3; {marker}\n"
    wheel = make_wheel(project.root, name=f"demo-1.0-{tag}.whl", metadata=HEAD + fields)
    torch = make_wheel(project.root / "other", name="torch-2.4-py3-none-any.whl")

    assert bool(messages(project, wheel, status=int(applies))) == applies
    needs = report(project, wheel, "--with", torch, command="needs", status=int(applies))
    assert [need["name"] for need in needs["unmet"]] == (["torch<2.3"] if applies else [])
