"""Takes the packages that environments/lending.py lends."""

import sys
from importlib import util


def borrow(lent: str) -> None:
    """The environment's own come first, but the lent pytest needs its own pluggy and iniconfig."""
    if not util.find_spec("pytest"):
        sys.path.insert(0, f"{lent}/with-pytest")
    sys.path.append(lent)
