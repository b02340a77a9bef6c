"""Keeps processes from sharing the connections that a program had open when they were forked from it.

Two that spoke on one connection could each get the other's answer, or commit the other's transaction.
"""

import contextlib
import gc
import os
import socket
import stat
import sys


def empty_pools() -> None:
    """Has SQLAlchemy's engines, which connect again by themselves, let go of their idle connections."""
    if engine := getattr(sys.modules.get("sqlalchemy.engine"), "Engine", None):
        for each in gc.get_objects():
            if issubclass(type(each), engine) and each.dialect.name != "sqlite":
                each.dispose(close=not each.dialect.is_async)


def connections() -> dict[int, str]:
    """Has the other end's address for each descriptor that is a connection, and is not a standard stream."""
    found, standard = {}, set()
    with contextlib.suppress(OSError):
        for descriptor in sorted(map(int, os.listdir("/dev/fd"))):
            with contextlib.suppress(OSError):
                status = os.fstat(descriptor)
                if descriptor <= 2:
                    standard.add(status.st_ino)
                elif stat.S_ISSOCK(status.st_mode) and status.st_ino not in standard and (peer := _peer(descriptor)):
                    found[descriptor] = peer
    return found


def cut(descriptors: list[int]) -> None:
    """Makes each look closed by its other end, in this process only."""
    dead, other = socket.socketpair()
    other.close()
    with dead:
        dead.setblocking(False)
        for descriptor in descriptors:
            os.dup2(dead.fileno(), descriptor, inheritable=False)


def _peer(descriptor: int) -> str | None:
    """Is None for a pair of sockets, such as a multiprocessing.Pipe, which is meant to be inherited."""
    blocking = os.get_blocking(descriptor)
    connection = socket.socket(fileno=descriptor)
    try:
        if connection.type != socket.SOCK_STREAM or not (address := connection.getpeername()):
            return None
        return f"{address[0]}:{address[1]}" if isinstance(address, tuple) else str(address)
    finally:
        connection.detach()
        os.set_blocking(descriptor, blocking)  # A default timeout would have changed it.
