"""The CI matrix."""

from support.project import CONFIG


def test_the_matrix_has_each_variant_for_each_python_and_abi3_once(project):
    variants = "variants: {a: {}, b: {abi3: 3.11}}\npythons: [3.12, 3.11]"
    project.extension(config=CONFIG + variants)
    pairs = [(entry["variant"], entry["python"]) for entry in project.run("matrix").json["include"]]
    assert pairs == [("a", "3.11"), ("a", "3.12"), ("b", "3.11")]
