"""Keeps the directories of outside headers out of the line info that nvcc gives GPU code.

Each release of a framework lies in a directory of its own, so its path would make equal GPU code
differ. -ffile-prefix-map does not reach nvcc's line info, which follows the preprocessor's line
markers. So gcc runs its preprocessor through a script that follows each such marker with a copy
that has the mapped path. nvcc makes its depfile from the markers that start with #. So the original
stays, and the copy starts with the digraph %:. It keeps the flag of a system header.
"""

import re

from wheelkiln.config import Settings, settings
from wheelkiln.planner import pathmaps
from wheelkiln.planner.options import Flags, PathMap
from wheelkiln.toolchain.cuda.cudacompilers import Cuda

SCRIPT_NAME = "lineinfo.sh"
# As in gcc, the last map that fits a path counts. Only those to `include` change it.
SCRIPT = r"""
for word; do [ "$last" = -o ] && output=$word; last=$word; done
case $output in *.cpp1.ii) ;; *) exec "$@";; esac
"$@" || exit
rules=
for word; do
    case $word in -ffile-prefix-map=/*) ;; *) continue;; esac
    map=${word#*=}
    directory=$(printf '%s\n' "${map%=*}" | sed 's/[][\.*^$/]/\\&/g')
    case $map in
        *=include)
            marker='^# \([0-9]*\) "'$directory'\(\/.*"\)[ 12]*\(.*\)'
            rule='s/'$marker'/&\n%: \1 "\/include\2 \3/;t';;
        *) rule='/^# [0-9]* "'$directory'/b';;
    esac
    rules="$rule
$rules"
done
LC_ALL=C exec sed -i -e '/^# /!b' -e "$rules" -- "$output"
""".lstrip()

_ASKS_FOR_LINE_INFO = re.compile(r"--?(lineinfo|generate-line-info|G|device-debug)")


def is_asked_for(flags: Flags) -> bool:
    """Return whether these flags of nvcc give GPU code line info."""
    return any(map(_ASKS_FOR_LINE_INFO.fullmatch, flags))


def flags_for(script: str, cuda: Cuda, resolved: Settings) -> Flags:
    """Return the flags that make nvcc use the script at that path, or none where it cannot.

    Only gcc has -wrapper. sccache takes nvcc's commands apart, and runs them by itself.
    """
    if cuda.by_clang or cuda.compiler.family != "gcc" or not pathmaps.is_plain(PathMap(script, "")):
        return ()
    if any("sccache" in word for word in resolved[settings.LAUNCHER]):
        return ()
    return ("-Xcompiler=-wrapper", rf"-Xcompiler=/bin/sh\,{script}")
