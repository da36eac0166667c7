"""What the inspecting commands report, as data."""

import json

import pytest

from wheelkiln.cli import main


@pytest.fixture
def rules(capsys, tmp_path):
    def found(*arguments):
        status = main(["-C", str(tmp_path), "check", "--json", *map(str, arguments)])
        findings = json.loads(capsys.readouterr().out)["findings"]
        assert status == any(finding["severity"] == "error" for finding in findings)
        return {finding["rule"] for finding in findings}

    return found


def messages(project, *arguments, status=1):
    findings = project.run("check", "--json", "--private-index", *arguments, status=status).json[
        "findings"
    ]
    return [f"{finding['severity']} {finding['message']}" for finding in findings]


def report(project, *arguments, command="size", status=0):
    return project.run(command, "--json", *arguments, status=status).json["wheels"][0]


def explained(project, key, *selection, env=None):
    return project.run("explain", "--json", *selection, env=env).json["settings"][key]
