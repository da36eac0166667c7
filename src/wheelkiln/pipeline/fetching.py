"""The stage before planning: fetches the releases of frameworks that a plan needs.

The planner downloads nothing. It stops at a release that is not in the SDK cache, and names it.
"""

from collections.abc import Callable
from typing import TypeVar

from wheelkiln.errors import WheelkilnError
from wheelkiln.toolchain.install.sdkcache import NotFetched

T = TypeVar("T")


def fetch_all_for(attempt: Callable[[], T]) -> T:
    """Call `attempt`, fetch the release that it stops at, and repeat until it has a result.

    One release can name others, as torch does with NVIDIA's, so they are not all known at first.
    """
    fetched = []
    while True:
        try:
            return attempt()
        except NotFetched as missing:
            sdk = missing.sdk
        if sdk in fetched:
            message = f"{sdk} was fetched, but its wheel has another version."
            raise WheelkilnError(message, "Check the index's copy of it.", at=sdk.location)
        sdk.fetch()
        fetched.append(sdk)
