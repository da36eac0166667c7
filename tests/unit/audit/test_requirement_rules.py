"""Requirements that cannot all be met."""

import pytest
from support.reports import messages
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
