"""The names under which the tab answers, against DNS rebinding.

A foreign page can point its own name at this machine, and then counts as the same origin. It gives itself away by that
name in `Host`. It can add any other header, except those that the browser reserves, such as `Sec-Fetch-Site`.
"""

import ipaddress
import socket
from collections.abc import Iterable
from functools import cache
from urllib.parse import urlsplit

from werkzeug import Request
from werkzeug.exceptions import Forbidden


def refuse_foreign(request: Request, allowed: Iterable[str]) -> None:
    # Browsers send this only to https and localhost, where no foreign name can lead to us. So https proxies pass.
    if "Sec-Fetch-Site" in request.headers:
        return
    for name in map(name_in, asked_for(request)):
        if not (name in allowed or _is_address(name) or _is_this_machine(name)):
            raise Forbidden(
                f"The ONNX tab does not answer under the name '{name}', since another site could have pointed that "
                f"name at this machine. If it is yours, start TensorBoard with --onnx_names_allow_host {name}"
            )


def asked_for(request: Request) -> list[str]:
    """The hosts that the browser and each proxy asked for, with their ports."""
    hosts = [request.headers.get("Host", ""), *request.headers.get("X-Forwarded-Host", "").split(",")]
    return [host.strip() for host in hosts if host.strip()]


def name_in(host: str) -> str:
    """`Board.test.:6006` and `http://board.test/` give `board.test`. What is no host comes back as it is."""
    try:
        parts = urlsplit(host if "://" in host else f"//{host}")
        if parts.hostname and parts.username is None:
            return parts.hostname.removesuffix(".").encode("idna").decode()
    except ValueError:
        pass
    return host


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def _is_this_machine(name: str) -> bool:
    # Browsers resolve all below `localhost` themselves.
    return name.rpartition(".")[2] == "localhost" or name in _own_names()


@cache
def _own_names() -> frozenset[str]:
    """With `--bind_all`, TensorBoard announces itself under the fully qualified one."""
    name = socket.gethostname().lower()
    short = name.partition(".")[0]
    return frozenset({name, short, f"{short}.local", socket.getfqdn().lower()})
