"""A small extension, and glibc's own answer to whether it loads."""

import subprocess
import sys

TAGS = "cp311-cp311-manylinux_2_34_x86_64"
EXTENSION = "demo/_c.cpython-311-x86_64-linux-gnu.so"


def calling(function):
    return f"int {function}(void); int PyInit__c(void) {{ return {function}(); }}"


def complaint(site_packages, code):
    """The last line of the error that Python code gives there, or "" if it runs."""
    command = [sys.executable, "-SE", "-c", code]
    done = subprocess.run(command, cwd=site_packages, capture_output=True, text=True)
    return done.stderr.splitlines()[-1] if done.returncode else ""
