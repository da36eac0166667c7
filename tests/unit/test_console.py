"""How errors are shown."""


def test_on_github_an_error_is_an_annotation_at_its_line(project):
    project.write({"wheelkiln.yaml": 'defaults:\n  "mo,de%": opt'})
    lines = project.run("explain", env={"GITHUB_ACTIONS": "true"}, status=2).stderr.splitlines()
    assert lines[-1].startswith("::error file=wheelkiln.yaml,line=2::wheelkiln.yaml:2: mo,de%25 is")
    assert "%0A" in lines[-1]
