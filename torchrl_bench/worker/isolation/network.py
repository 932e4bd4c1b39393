"""Takes the network from a process and its children, loopback included.

It is a seccomp filter, which unlike a namespace needs no privilege, even in a container.
"""

import ctypes
import errno
import platform
import socket
import struct

from . import libc

_SOCKET_CALL = {"x86_64": 41, "aarch64": 198}
_NO_NEW_PRIVILEGES, _SET_SECCOMP, _FILTER = 38, 22, 2
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_CALL_NUMBER, _FIRST_ARGUMENT = 0, 16
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000


def forbid() -> None:
    """Only Unix sockets, which workers need, can be made from now on. Raises OSError."""
    if platform.machine() not in _SOCKET_CALL:
        raise OSError(f"No seccomp filter is known for {platform.machine()}")
    program = [
        (_LOAD, 0, 0, _CALL_NUMBER),
        (_JUMP_IF_EQUAL, 0, 3, _SOCKET_CALL[platform.machine()]),
        (_LOAD, 0, 0, _FIRST_ARGUMENT),
        (_JUMP_IF_EQUAL, 1, 0, socket.AF_UNIX),
        (_RETURN, 0, 0, _FAIL | errno.ENETUNREACH),
        (_RETURN, 0, 0, _ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    libc.call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    libc.call(
        "prctl", _SET_SECCOMP, _FILTER, struct.pack("HP", len(program), ctypes.addressof(code))
    )
