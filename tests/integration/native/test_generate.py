"""Files that commands generate."""

from support.project import ANSWER


def test_commands_generate_a_header_and_a_source_and_run_again_when_inputs_change(project):
    config = """
extensions: {demo._core: {sources: [csrc/*.cpp]}}
generate:
  csrc/number.h: {command: [python, gen.py], inputs: [number.txt]}
  csrc/extra.cpp: {command: [cp, extra.txt, "{output}"]}
"""
    project.extension("NUMBER + extra()", '#include "number.h"\nint extra();', config=config)
    project.write({"gen.py": "print('#define NUMBER', open('number.txt').read())"})
    for number in (1, 2):
        project.write(
            {"number.txt": str(number), "extra.txt": f"int extra() {{ return {number}0; }}"}
        )
        assert project.python(project.wheel(), ANSWER) == f"{number}{number}"
    assert not (project.root / "csrc/number.h").exists()
