import ipaddress
from contextlib import suppress

from django.conf import settings
from django.http import HttpRequest


def client_address(request: HttpRequest) -> str | None:
    """The client's IP address. Each trusted proxy appends one to X-Forwarded-For, and earlier ones may be forged.

    If a proxy gives no address, such as `unknown`, the proxy's own is used.
    """
    hops = [*request.headers.get("X-Forwarded-For", "").replace(",", " ").split(), request.META.get("REMOTE_ADDR", "")]
    return next(filter(None, map(_address, hops[-1 - settings.PROXIES :])), None)


def _address(hop: str) -> str | None:
    """One spelling for each address, without a port or a zone."""
    for host in (hop, hop.rpartition(":")[0]):
        with suppress(ValueError):
            address = ipaddress.ip_address(host.strip('"[]').partition("%")[0])
            return str(getattr(address, "ipv4_mapped", None) or address)
    return None
