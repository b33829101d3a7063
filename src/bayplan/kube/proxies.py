"""Which proxy leads to an API server, by kubectl's rules. Python's own know no CIDRs, and prefer lower-case names."""

import os
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

from bayplan.objects.errors import InputError


def proxy_for(server: URL, proxy_url: str | None = None) -> str | None:
    """The kubeconfig's `proxy_url` wins over the environment. Raises InputError, which quotes no address."""
    if proxy_url:
        return _checked(proxy_url, "proxy-url")
    name = f"{server.scheme.upper()}_PROXY"
    proxy = _variable(name)
    if not proxy or _is_direct(server):
        return None
    return _checked(proxy if "://" in proxy else f"http://{proxy}", name)


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _checked(proxy: str, source: str) -> str:
    with suppress(ValueError):
        if (url := URL(proxy)).scheme in ("http", "https") and url.host:
            return proxy
    raise InputError(f"{source} must begin with http:// or https://, followed by a host")


def _is_direct(server: URL) -> bool:
    host = server.raw_host or ""
    address = _address(host)
    if host == "localhost" or (address and address.is_loopback):
        return True
    return any(_covers(entry.strip(), host, server.port) for entry in _variable("NO_PROXY").lower().split(","))


def _covers(entry: str, host: str, port: int | None) -> bool:
    """Whether an entry of NO_PROXY covers this host and port. One that cannot be read covers nothing."""
    if entry == "*":
        return True
    address = _address(host)
    with suppress(ValueError):  # an address or a CIDR
        network = ip_network(entry, strict=False)
        return address is not None and address in network
    name, _, only_port = entry.partition("]:" if entry.startswith("[") else ":")
    if only_port not in ("", str(port)):
        return False
    if address:
        return address == _address(name.removeprefix("["))
    if name.startswith((".", "*.")):  # subdomains only
        return host.endswith(name.removeprefix("*"))
    return bool(name) and f".{host}".endswith(f".{name}")


def _address(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        return ip_address(host)
    return None
