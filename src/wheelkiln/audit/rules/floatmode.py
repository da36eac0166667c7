"""Checks that loading a wheel's libraries leaves the arithmetic of the process alone."""

from collections.abc import Iterator

from wheelkiln.audit.rules.checked import CheckedWheel
from wheelkiln.audit.rules.findings import ERROR, WARNING, Finding, Rule

FLOAT_MODE = Rule("floating-point-mode")


def check(wheel: CheckedWheel) -> Iterator[Finding]:
    """Report each library with a start file that sets the floating-point mode."""
    severity = ERROR if wheel.expected.is_own else WARNING
    for name, binary in wheel.binaries.items():
        # A program has its process to itself.
        if binary.float_mode_start_file and not binary.is_program:
            message = (
                f"{name} holds {binary.float_mode_start_file}, so loading it changes the "
                "floating-point results of the whole process. Link it without -ffast-math, -Ofast, "
                "-funsafe-math-optimizations, -mdaz-ftz and -mpc32, -mpc64 or -mpc80."
            )
            yield Finding(FLOAT_MODE, message, severity, member=name)
