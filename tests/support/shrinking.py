"""Runs `shrink`, and asks cuobjdump what became of the GPU code."""

import hashlib
import re
import tempfile
from collections import Counter
from pathlib import Path

from support.commands import run
from support.packing import judge
from support.tools import require

# It prints the accuracy of a model that xgboost has trained on the CPU.
TRAINING = """
import numpy, xgboost
x = numpy.random.default_rng(0).random((500, 4))
y = x[:, 0] > x[:, 1]
model = xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(x, y), 20)
print(((model.predict(xgboost.DMatrix(x)) > 0.5) == y).mean())
"""


def shrunk(project, wheel, *options):
    """The new wheel, which other tools have accepted, and the report."""
    directory = tempfile.mkdtemp(prefix="shrunk-", dir=project.root.parent)
    report = project.run("shrink", wheel, "-o", directory, "--json", *options).json
    judge(path := Path(report["path"]))
    assert (report["bytes_before"], report["bytes"]) == (wheel.stat().st_size, path.stat().st_size)
    assert (
        sum(step["saved"] for step in report["steps"]) == report["bytes_before"] - report["bytes"]
    )
    return path, report


def images(binary, cuobjdump=None):
    """How often cuobjdump extracts each pair of a target and a hash."""
    cuobjdump, found = cuobjdump or require("cuobjdump", "./scripts/nox"), Counter()
    with tempfile.TemporaryDirectory() as directory:
        for option in ("-xelf", "-xptx"):
            run(cuobjdump, option, "all", "-all", binary, cwd=Path(directory))
        for path in Path(directory).iterdir():
            number, kind = re.search(r"sm_(\d+[af]?)\.(cubin|ptx)$", path.name).groups()
            target = f"{'ptx' if kind == 'ptx' else 'sm'}_{number}"
            found[target, hashlib.sha256(path.read_bytes()).hexdigest()] += 1
    return found


def without(found, *targets):
    assert set(targets) <= {target for target, _ in found}
    return Counter({key: count for key, count in found.items() if key[0] not in targets})
