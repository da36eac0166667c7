"""The setting per_file: which sources get a rule's flags, and whether a rule can reach any."""

import re
from collections.abc import Sequence

from wheelkiln import patterns
from wheelkiln.config import Project, Settings, settings, texts
from wheelkiln.config.values import FileRule
from wheelkiln.errors import Located, Problems, suggestion
from wheelkiln.planner.options import Flags
from wheelkiln.planner.sources import EXTERNAL, Sources, find_matches, is_header

_PATTERNS_HINT = (
    "Correct or remove it. Patterns are matched against the files of `sources`,"
    " from the directory of wheelkiln.yaml."
)


class PerFileFlags:
    """The rules of the setting per_file, ready to be asked about many sources."""

    def __init__(self, resolved: Settings) -> None:
        self._rules = [_Rule(rule) for rule in resolved[settings.PER_FILE]]

    def for_source(self, name: str) -> Flags:
        """Return the flags of every rule that applies to the source of that name."""
        flags: Flags = ()
        for rule in self._rules:
            if rule.applies_to(name):
                flags += rule.flags
        return flags


class _Rule:
    """One rule of per_file, with its glob patterns compiled."""

    def __init__(self, rule: FileRule) -> None:
        self.flags = texts(rule.copts)
        self._rule = rule
        self._is_matched = patterns.matcher(texts(rule.match))
        self._is_excluded = patterns.matcher(texts(rule.exclude))

    def applies_to(self, name: str) -> bool:
        """Return whether a source is matched and not excluded. Without a pattern, all match."""
        if self._is_excluded(name):
            return False
        if any(re.search(regex.text, name) for regex in self._rule.exclude_regex):
            return False
        if not self._rule.match and not self._rule.regex:
            return True
        if self._is_matched(name):
            return True
        return any(re.search(regex.text, name) for regex in self._rule.regex)


def check_rules(project: Project, resolved: Settings, sources: Sources) -> None:
    """Raise ConfigError with each rule or pattern that is meant for a source, and reaches none.

    `sources` are those of this build. Those that only other builds have count too.
    """
    rules = resolved[settings.PER_FILE]
    if not rules:
        return
    own_names = {source.name for listed in sources.values() for source in listed}
    names = sorted(own_names | _sources_of_any_build(project))
    problems = Problems()
    for rule in rules:
        selectors = (*rule.match, *rule.regex, *rule.exclude, *rule.exclude_regex)
        if any(EXTERNAL in selector.text for selector in selectors):
            continue  # Only the builds that have a dependency know the sources that it adds.
        problem_count = len(problems.found)
        for pattern in (*rule.match, *rule.exclude):
            _check_pattern(pattern, names, problems)
        is_explained = len(problems.found) > problem_count
        if not is_explained and not any(map(_Rule(rule).applies_to, names)):
            message = "this per_file rule applies to no source of any build."
            problems.add(message, _PATTERNS_HINT, at=selectors[0].location)
    problems.raise_any()


def _sources_of_any_build(project: Project) -> set[str]:
    """Return the names of the files that some target compiles under some condition."""
    generated = {patterns.normal(name.text): name.text for name in project.generate}
    unreported_problems = Problems()  # Each build reports its own patterns that match nothing.
    names = set()
    for declared in project.targets:
        for pattern in declared.under_any_build().sources:
            names.update(find_matches(project.root, pattern, generated, unreported_problems))
    return {name for name in names if not is_header(name)}


def _check_pattern(pattern: Located, names: Sequence[str], problems: Problems) -> None:
    """Add a problem if a pattern matches no source, though it names one or nearly matches one."""
    if pattern.text.startswith("!") or any(map(patterns.matcher([pattern.text]), names)):
        return
    message = f"{pattern.text} matches no source of any build."
    near_miss = patterns.find_near_miss(pattern.text, names, is_anchored=False)
    if near_miss:
        problems.add(message, *near_miss.hints, at=pattern.location)
    elif re.fullmatch(r"[^*?\[]+\.\w+", pattern.text):  # It is one file's name.
        closest = suggestion(pattern.text, names)
        hint = closest if closest.startswith("Did you mean") else _PATTERNS_HINT
        problems.add(message, hint, at=pattern.location)
