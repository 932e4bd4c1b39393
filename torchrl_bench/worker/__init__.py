"""The benchmark process's end of the protocol, and the only code of the tool that imports torch.

The tool calls these functions with `Process.call(function, ...)`, so it imports their modules too.
They therefore import torch inside functions, and nothing from the rest of the tool.
"""
