import pytest
from support.commands import Result

from wheelkiln.cli import main


@pytest.fixture
def zenodo(project, capsys):
    """Runs `wheelkiln zenodo ...` in process, and holds it to an exit status."""

    def run(*arguments: str, status: int = 0) -> Result:
        result = Result(main(["-C", str(project.root), "zenodo", *arguments]), *capsys.readouterr())
        assert result.status == status, result.output
        return result

    return run
