"""Imports each package and extension and loads each library, each in a process of its own."""

import signal
from collections.abc import Iterator, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelkiln import console
from wheelkiln.audit.loading.providers import DRIVER, is_of_rocm, requirement_for
from wheelkiln.audit.rules.findings import ERROR, WARNING, Finding
from wheelkiln.pipeline.cell import Cell
from wheelkiln.verify.contents import Contents
from wheelkiln.verify.environment import Environment, Outcome
from wheelkiln.verify.outside import Outside

_LINES_SHOWN = 5
_RESERVATIONS = {
    "unverified": " in part",
    "stub": " against the driver's stub",
    "emulated": " under qemu",
}


class Examination:
    def __init__(self, environment: Environment, contents: Contents, cell: Cell | None) -> None:
        self.passed: list[str] = []
        self.findings = [Finding("load", f"{m} {fault}.") for m, fault in contents.damaged.items()]
        self._environment, self._contents, self._cell = environment, contents, cell
        self._outside = Outside(environment, contents, cell)
        self._modules = contents.modules
        self._reach = {member: contents.reached_from(member) for member in contents.binaries}
        self._failed: set[str] = set()  # steps
        self._causes: set[str] = set()

    @property
    def errors(self) -> int:
        return sum(finding.severity == ERROR for finding in self.findings)

    @property
    def reservation(self) -> str:
        """What must be said along with "verified"."""
        rules = {finding.rule for finding in self.findings}
        return "".join(words for rule, words in _RESERVATIONS.items() if rule in rules)

    def run(self) -> None:
        if emulator := self._environment.emulator:
            message = f"It is for {self._contents.platform.cpu}, so it runs under {emulator.qemu}."
            self._find("emulated", f"{message} No GPU code can run.", WARNING)
        for package, member in self._contents.packages.items():
            self._test(member, package)
        # What needs a library is tested before it.
        binaries = sorted(self._reach, key=lambda member: -len(self._reach[member]))
        for member in (member for member, module in self._modules.items() if module):
            self._test_binary(member)
        for member in (member for member in binaries if not self._modules[member]):
            self._test_binary(member)
        if (cell := self._cell) and (command := cell.project.verify.get("command")):
            self._announce(title := " ".join(command))
            words = [word.replace("{project}", str(cell.root)) for word in command]
            if status := self._environment.run(words):
                self._find("command", f"`{title}` fails with status {status}.")
            else:
                self.passed.append(title)

    def _test_binary(self, member: str) -> None:
        first = list(self._required_packages(member))
        packages, module = self._contents.packages_for(member), self._modules[member]
        if module and not any(module.startswith(f"{name}.") for name in self._failed):
            self._test(member, module, first)
            return
        # It may count on its package, or on the rpath and symbols of what needs it.
        users = [m for m, reached in self._reach.items() if member in reached[1:]]
        first += (*packages, *(self._modules[m] or self._environment.path_of(m) for m in users))
        self._test(member, self._environment.path_of(member), first)

    def _test(self, member: str, step: str, first: Sequence[str] = ()) -> None:
        self._announce(title := f"load {member}" if step.startswith("/") else f"import {step}")
        usable = (s for s in first if not any(f"{s}.".startswith(f"{f}.") for f in self._failed))
        outcome = self._attempt(steps := [*dict.fromkeys(usable), step])
        for finding in self._outside.findings(
            outcome.loads, member, self._optional(steps, outcome)
        ):
            self._find(*finding)
        if not outcome.loads:
            self._find("unverified", "The loader did not say where libraries came from.", WARNING)
        if outcome.has_passed:
            self.passed += [] if title in self.passed else [title]
            return
        self._failed.add(step)
        if excuse := self._excuse(member, outcome):
            self._find("unverified", f"{member} is not checked: {excuse}", WARNING)
        elif (cause := self._cause(outcome)) not in self._causes:
            self._causes.add(cause)
            self._find("load", f"{member} fails `{title}`: {cause}")

    def _attempt(self, steps: Sequence[str]) -> Outcome:
        """Again and again, while it lacks a library that may be lent to it."""
        outcome = self._environment.probe(steps)
        if not (missing := outcome.missing):
            return outcome
        of_rocm = self._outside.from_rocm(missing.name)
        if sum(self._environment.lend(library.name, library) for library in of_rocm):
            return self._attempt(steps)
        real = self._outside.on_library_path(missing)
        library = real or self._outside.stub_of(missing.name)
        if not (library and self._environment.lend(missing.name, library)):
            return outcome
        if not real:
            message = f"This machine has no {missing.name}, so the toolkit's stub stands in:"
            self._find("stub", f"{message} {library}. No GPU code can run.", WARNING)
        return self._attempt(steps)

    def _optional(self, steps: Sequence[str], outcome: Outcome) -> set[str]:
        """The outside libraries that it opens, if it also passes when they are hidden."""
        hidden = set[str]()
        while opened := self._outside.opened(outcome.loads):
            if not outcome.has_passed or opened & hidden or any("/" in name for name in opened):
                return set()
            outcome = self._environment.probe(steps, hidden := hidden | opened)
        return hidden if outcome.has_passed else set()

    def _excuse(self, member: str, outcome: Outcome) -> str:
        if not (missing := outcome.missing):
            return ""
        if is_of_rocm(missing.name):
            return f"no ROCm with {missing.name} was found. Name one with rocm.root or ROCM_PATH."
        if self._outside.is_provided(missing.name):
            return f"{missing.name}, of provided_libs, is not on this machine."
        if self._environment.emulator and DRIVER.fullmatch(missing.name):
            return f"under qemu, there is no {missing.name}."
        if self._modules.get(member, "a package"):
            return ""
        # A package may load a plain library only where it is of use.
        if DRIVER.fullmatch(missing.name):
            return f"this machine has neither the driver's {missing.name} nor a stub of it."
        wanted = requirement_for(missing.name, self._contents.requirements)
        if wanted and "extra" in str(wanted.marker):
            return f"{missing.name} comes with an extra. Add {wanted.name} to verify.requires."
        return ""

    def _cause(self, outcome: Outcome) -> str:
        environment, missing = self._environment, outcome.missing
        said = " ".join(" ".join(outcome.output.splitlines()[-_LINES_SHOWN:]).split())
        if missing and missing.is_linked:
            asker = environment.member_at(missing.asker) or environment.shortened(missing.asker)
            lack = f"{asker} needs {missing.name}, which was not found."
            if DRIVER.fullmatch(missing.name):
                stubs = "a CUDA toolkit that has lib/stubs, as with conda's cuda-driver-dev"
                return f"{lack} Install the driver, or set CUDA_HOME to {stubs}."
            way_out = "Put it into the wheel, require the wheel that has it, or use provided_libs."
            return f"{lack} LD_LIBRARY_PATH does not count. {way_out}"
        if outcome.status == 1 and said:
            return said
        members = (environment.member_at(load.request) for load in reversed(outcome.loads))
        last = next(filter(None, members), "")
        ending = _ending(outcome.status) + (f", after it began to load {last}" if last else "")
        return f"{ending}. {said}".strip()

    def _required_packages(self, member: str) -> Iterator[str]:
        """Those that bring its libraries, and load them when they are imported, as torch does."""
        for_tests = self._cell.project.verify.get("requires", ()) if self._cell else ()
        requirements = [*self._contents.requirements, *map(Requirement, for_tests)]
        for library in (n for m in self._reach[member] for n in self._contents.binaries[m].needed):
            if wanted := requirement_for(library, requirements):
                name = canonicalize_name(wanted.name)
                for package in (name.replace("-", "_"), name.partition("-")[0]):
                    if (self._environment.site / package / "__init__.py").exists():
                        yield package

    def _announce(self, title: str) -> None:
        console.note(f"{self._contents.path.name}: {console.printable(title)}")

    def _find(self, rule: str, message: str, severity: str = ERROR) -> None:
        if (finding := Finding(rule, message, severity)) not in self.findings:
            self.findings.append(finding)


def _ending(status: int) -> str:
    if status == -signal.SIGALRM:
        return "it hangs"
    if status < 0:
        return f"it crashes with signal {-status} ({signal.strsignal(-status)})"
    return f"it ends the process with status {status}"
