#!/bin/sh
# One job of the matrix: builds, checks and verifies the wheel of VARIANT for PYTHON.
set -eu

python -m wheelkiln release --build-only --variant "$VARIANT" --python "$PYTHON" -o dist/wheels "$@"
python -m wheelkiln size dist/wheels
python -m wheelkiln gpus dist/wheels
