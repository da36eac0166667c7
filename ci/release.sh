#!/bin/sh
# The last job: releases the wheels that the others built. It is safe to run again.
set -eu

python -m wheelkiln release --from dist/wheels --upload "$@"
