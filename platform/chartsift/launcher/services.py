"""The processes of an installation: the web server and the clusters of workers."""

import errno
import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from chartsift.errors import UserError
from chartsift.launcher.data_folder import DataFolder
from chartsift.launcher.locks import locked
from chartsift.launcher.supervisor import PARENT_PIPE_FD, Service

LOOPBACK = "127.0.0.1"
WILDCARD_ADDRESSES = {"0.0.0.0", "::"}


def cluster_service(cluster: str) -> Service:
    return Service(f"the {cluster} cluster", ["chartsift.launcher.cluster", cluster])


def web_service(listener: socket.socket) -> Service:
    arguments = ["gunicorn", "--config=python:chartsift.launcher.web_server", f"--bind=fd://{listener.fileno()}"]
    return Service("the web server", arguments, descriptors=[listener.fileno()])


@contextmanager
def server_lock(folder: DataFolder) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder.run / "up.lock", wait=False))
        except BlockingIOError:
            raise UserError(
                f"Another `chartsift up` is using {folder.path}. Stop it, or choose another folder with --data."
            ) from None
        yield


def listen(host: str, port: int) -> socket.socket:
    """Take the port before any slow step, and keep it while the web server restarts."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.create_server((host, port), family=family, backlog=2048) as listener:
            return socket.socket(fileno=fcntl.fcntl(listener, fcntl.F_DUPFD_CLOEXEC, PARENT_PIPE_FD + 1))
    except OverflowError:
        raise UserError(f"{port} is not a port. Choose one up to 65535.") from None
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UserError(f"Port {port} is in use. Stop what uses it, or choose another with --port.") from None
        raise UserError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None


def allow_host(host: str) -> str:
    """Let browsers use the address that the server listens on, and return the name for links."""
    named = os.environ.get("CHARTSIFT_HOSTS", "").replace(",", " ").split()
    if host in WILDCARD_ADDRESSES:
        name = next((name for name in named if name[0] not in ".*"), socket.gethostname())
    else:
        name = f"[{host}]" if ":" in host else host
    os.environ["CHARTSIFT_HOSTS"] = ",".join([*named, name])
    return name
