"""The proxy that the environment names for a server, and the way through it."""

import asyncio
import base64
import ipaddress
import socket
from dataclasses import dataclass
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies_environment

import python_socks
from python_socks.async_.asyncio import Proxy as SocksProxy

from streamtable import Error
from streamtable.adapters._redirects import Route
from streamtable.adapters.websocket.answers import AnswerReader

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


@dataclass(frozen=True, repr=False)
class Proxy:
    """A proxy, and the variable that names it."""

    variable: str
    url: SplitResult
    address: tuple[str, int]

    def __str__(self) -> str:
        return f"the proxy {_authority(*self.address)} in {self.variable}"

    async def connect_by_socks(self, host: str, port: int) -> socket.socket:
        """Return a socket that leads to a server."""
        user, password = (part and unquote(part) for part in (self.url.username, self.url.password))
        proxy = SocksProxy(python_socks.ProxyType.SOCKS5, *self.address, user, password, rdns=True)
        try:
            return await proxy.connect(host, port)
        except python_socks.ProxyError as error:
            raise ConnectionError(f"the proxy answered: {error}") from None

    async def tunnel(self, transport: asyncio.Transport, host: str, port: int) -> None:
        """Have an HTTP proxy, to which `transport` is connected, pass it on to a server."""
        lines = [f"CONNECT {_authority(host, port)} HTTP/1.1", f"Host: {_authority(host, port)}"]
        if self.url.username is not None:
            login = unquote(f"{self.url.username}:{self.url.password or ''}").encode()
            lines.append(f"Proxy-Authorization: Basic {base64.b64encode(login).decode()}")
        if transport.is_closing():
            raise ConnectionError("the proxy hung up")
        transport.set_protocol(reader := AnswerReader())
        transport.write("\r\n".join([*lines, "", ""]).encode())
        status = (await reader.answer()).status
        if status == 407:
            raise ConnectionError("the proxy wants a valid USER:PASSWORD@ before its host")
        if not 200 <= status < 300:
            raise ConnectionError(f"the proxy answered {f'HTTP {status}' if status else 'no HTTP'}")


def proxy_for(route: Route) -> Proxy | None:
    """Return the proxy to go through, if any."""
    variables, (host, port) = getproxies_environment(), route.address
    kind = next((k for k in ("https" if route.secure else "http", "all") if k in variables), None)
    if kind is None or _is_exempt(host, port, variables.get("no", "")):
        return None
    proxy = _parse(f"{kind.upper()}_PROXY", variables[kind])
    # A proxy on another machine would take a loopback address for its own.
    if _is_loopback(host) and not (proxy and _is_loopback(proxy.address[0])):
        return None
    if proxy is None:  # not repeated, as it may hold a login
        raise Error(
            f"{kind.upper()}_PROXY is not an http://, https:// or socks5:// URL, so {route.name} "
            "cannot be reached through it. Correct it, or add the server to NO_PROXY."
        )
    return proxy


def _parse(variable: str, value: str) -> Proxy | None:
    try:
        url = urlsplit(value if "://" in value else f"http://{value}")
        host, usual_port = (url.hostname or "").encode("idna").decode(), _PORTS[url.scheme]
        return Proxy(variable, url, (host, url.port or usual_port)) if host else None
    except (ValueError, KeyError):
        return None


def _is_exempt(host: str, port: int, no_proxy: str) -> bool:
    for entry in no_proxy.lower().replace(",", " ").split():
        name = entry.rpartition("://")[2].lstrip("*.")
        forms = (f".{host}", f".[{host}]", f".{_authority(host, port)}")
        if entry == "*" or any(form.endswith(f".{name}") for form in forms):
            return True
        try:
            if ipaddress.ip_address(host) in ipaddress.ip_network(name, strict=False):
                return True
        except ValueError:
            continue
    return False


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def _authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
