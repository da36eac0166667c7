"""Refuses a flag that a compiler would take without complaint, but not as it was meant."""

import re
from collections.abc import Sequence

from wheelkiln.config.typography import refuse_pasted_characters
from wheelkiln.errors import ConfigError, Located, Problems

# nvcc hands the value of these to another tool, and splits it at spaces and commas itself.
_FORWARDING_OPTION = r"(-X[a-z]+|--[a-z]+-options)"
# Joined to its value by a space, each of these takes the space as part of the value.
_OPTION_THEN_SPACE = (
    r"(-[BILlTuxz]|-i(system|quote|dirafter|nclude|macros|sysroot)|-Wl,(-rpath|-z|-soname))\s"
)
_DIRECTORY_OPTION = r"(-[IL]|-isystem|-iquote|-idirafter)"
# It matches a C string, a character constant, or the innermost pair of brackets.
_ENCLOSED = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\([^()]*\)|\{[^{}]*\}|<[^<>]*>"""
_AS_A_LIST = "Write each as an item of its own, with a comma and a space between them: [-a, -b]"
_AS_A_MACRO = "If that is all one macro, write it under defines, as NAME: value."


def without_enclosed(text: str) -> str:
    """Return text with _ for each part in quotes or brackets, where a space separates nothing."""
    count = 1
    while count:
        text, count = re.subn(_ENCLOSED, "_", text)
    return text


def check_flags(flags: Sequence[Located], *, were_split: bool) -> None:
    """Raise ConfigError with every flag that would be misread.

    `were_split` says that they are the words of one text, and not the items of a list.
    """
    problems = Problems()
    previous = ""
    for flag in flags:
        with problems.gathering():
            refuse_pasted_characters(flag)
            if not re.fullmatch(_FORWARDING_OPTION, previous):
                _refuse_several_in_one(flag)
            _refuse_unusable_directory(flag, previous)
            if were_split and flag is not flags[-1]:
                _refuse_separator_at_end(flag)
        previous = flag.text
    problems.raise_any()


def _refuse_several_in_one(flag: Located) -> None:
    """Raise ConfigError if one argument holds two flags, or an option, a space and its value."""
    text = without_enclosed(flag.text)
    if not text.startswith("-") or re.match(rf"{_FORWARDING_OPTION}[=\s]", text):
        return
    if re.match(_OPTION_THEN_SPACE, text) or _holds_second_flag(text) or _holds_second_macro(flag):
        message = f"{flag.text!r} would reach the tool as one argument."
        macro_hint = _AS_A_MACRO if text.startswith("-D") else None
        raise ConfigError(message, _AS_A_LIST, macro_hint, at=flag.location)


def _holds_second_flag(text: str) -> bool:
    """Return whether another flag follows the first, after a space, comma or semicolon."""
    if re.search(r"\s--?[A-Za-z]", text):
        return True
    # Other options, such as -Wl, have commas of their own. So may a macro that holds one of them.
    takes_any_text = re.match(r"-[DUILl](?!\w*=-)", text)
    return bool(takes_any_text and re.search(r"[,;]--?[A-Za-z]", text))


def _holds_second_macro(flag: Located) -> bool:
    """Return whether a flag reads `-DA B` or `-DA=1 B=2`. One with parameters may be any code."""
    definition = re.match(r"-D\s*\w+(?P<rest>[=\s].*)", flag.text)
    if not definition:
        return False
    rest = without_enclosed(definition["rest"])
    return bool(re.match(r"\s+\w|=.*\s[A-Za-z_]\w*=(?!=)", rest))


def _refuse_unusable_directory(flag: Located, previous: str) -> None:
    """Raise ConfigError for a search directory that only a shell or Windows would understand.

    Compilers pass over a directory that does not exist, and take a header from somewhere else.
    """
    option = re.match(_DIRECTORY_OPTION, flag.text)
    if option:
        directory = flag.text[option.end() :]
    elif re.fullmatch(_DIRECTORY_OPTION, previous):
        directory = flag.text
    else:
        return
    if "\\" in directory:
        message = f"the directory in {flag.text} has a backslash."
        raise ConfigError(message, "Write paths with /, also on Windows.", at=flag.location)
    # gcc itself replaces $SYSROOT.
    if re.match(r"""["']|~/|\$(?!SYSROOT)""", directory):
        message = f"no shell reads {flag.text}, so the {directory[0]} would be part of the path."
        raise ConfigError(message, "Write the path out, without it.", at=flag.location)


def _refuse_separator_at_end(word: Located) -> None:
    """Raise ConfigError for the first word of a text such as `-DA=1, -DB=1`."""
    if re.fullmatch(r"-.*[\w\"][,;]", word.text):
        message = f"the {word.text[-1]} would be part of the flag {word.text}"
        hint = "Separate flags with spaces alone, or write them as a list: [-a, -b]"
        raise ConfigError(message, hint, at=word.location)
