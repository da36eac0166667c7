#!/bin/sh
# One job of the matrix: builds, checks and verifies the wheels of VARIANT, for all Pythons.
set -eu

python -m wheelkiln toolchain install --needed --variant "$VARIANT"
python -m wheelkiln release --build-only --variant "$VARIANT" -o dist/wheels "$@"
python -m wheelkiln size dist/wheels
python -m wheelkiln gpus dist/wheels
