"""What each workload must compute, a module for each family or module of the suite.

A check gets the result of a call, the workload, and every parameter but the device. The longest
prefix of a benchmark's name chooses it. It must fail if the call does nothing, and returns NaNs and
zeros of the right shapes. Where the work is an effect, such as a write, it therefore ignores the
result, changes something, and calls again.
"""

CHECKS = {}


def checks(*prefixes):
    return lambda function: CHECKS.update(dict.fromkeys(prefixes, function)) or function


def finite(tensor):
    return bool(tensor.isfinite().all())
