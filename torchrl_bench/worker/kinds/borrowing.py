"""Makes the packages that environments/lending.py lends importable."""

import sys
from importlib import util


def borrow(lent: str) -> None:
    """The environment's packages come first, but a lent pytest needs its pluggy and iniconfig."""
    if not util.find_spec("pytest"):
        sys.path.insert(0, f"{lent}/with-pytest")
    sys.path.append(lent)
