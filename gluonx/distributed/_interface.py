"""The network address on which this process meets the others.

JAX's CPU backend listens on whatever the host's name stands for, and has no setting for that. Often other hosts cannot
reach it: Debian gives the name 127.0.1.1.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import socket
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path

Address = IPv4Address | IPv6Address

_CLONE_NEWUTS = 0x04000000
_ESTABLISHED = "01"


def connections() -> dict[str, Address]:
    """The local address of each TCP connection of this process, by its socket. Only Linux lists them."""
    own, found = set(), {}
    for descriptor in Path("/proc/self/fd").glob("*"):
        with contextlib.suppress(OSError):
            own.add(os.readlink(descriptor))
    for table in Path("/proc/self/net").glob("tcp*"):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            if row[3] == _ESTABLISHED and f"socket:[{row[9]}]" in own:
                digits = row[1].partition(":")[0]  # 32-bit words, each in the machine's own byte order
                words = [int(digits[i : i + 8], 16).to_bytes(4, sys.byteorder) for i in range(0, len(digits), 8)]
                address = ip_address(b"".join(words))
                found[row[9]] = getattr(address, "ipv4_mapped", None) or address
    return found


def named_address() -> Address | None:
    """What the host's name stands for."""
    try:
        return ip_address(socket.getaddrinfo(socket.gethostname(), None, type=socket.SOCK_STREAM)[0][4][0])
    except (OSError, ValueError):
        return None


def better_address(to_coordinator: Iterable[Address]) -> Address | None:
    """The one of these to listen on, or None if the host's name will do."""
    best, named = min(to_coordinator, key=lambda each: (each.is_loopback, each.version), default=None), named_address()
    # A process on the coordinator's own host may reach that through loopback, while the others need a real address.
    return None if best is None or best == named or (best.is_loopback and named and not named.is_loopback) else best


def listening_on(address: Address | None, start: Callable[[], object]) -> bool:
    """Call ``start`` with ``address`` for the host's name, if that is allowed. Returns whether the address is in use.

    The name is that of one new thread alone. Linux grants such a name to root, and inside a user namespace.
    """

    def renamed() -> bool:
        name = socket.gethostname()
        if ctypes.CDLL(None).unshare(_CLONE_NEWUTS) != 0:
            return False
        socket.sethostname(str(address))
        try:
            start()
        finally:
            socket.sethostname(name)  # for the threads that it has started
        return True

    if address is not None:
        with ThreadPoolExecutor(1) as pool:
            if pool.submit(renamed).result():
                return True
    start()
    return address is None


def advice(address: Address | None) -> str:
    """What to do if the processes cannot connect, and this one could not listen on ``address``."""
    if address is None:
        return "Each host's name must stand for an address that the others can reach, on any port."
    return (
        f"This host reaches the coordinator from {address}, but JAX listens on what its name, {socket.gethostname()}, "
        f"stands for: {named_address() or 'nothing'}. Give the name that address in /etc/hosts, or start the process "
        f"with `unshare --map-root-user --uts sh -c 'hostname {address} && exec python ...'`."
    )
