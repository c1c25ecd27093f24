"""gunicorn's settings. There is no access log: an address can hold an invitation, or a search for a patient."""

import gc
import logging
import os
import re
from typing import Any

from chartsift.configuration import setting
from chartsift.launcher.data_folder import data_folder
from chartsift.launcher.environment import fewer_collections
from chartsift.launcher.scratch import use_own_scratch
from chartsift.web.logs import PrivateFormatter

wsgi_app = "chartsift.wsgi:application"
preload_app = True
worker_class = "gthread"
workers = setting("CHARTSIFT_WEB_WORKERS") or min(max(os.cpu_count() or 1, 2), 8)
threads = 8
# The proxy must be the one to close an idle connection, or a POST sent just as it closes fails with 502. Common
# proxies keep one for 60 to 120 seconds, and Google's load balancer for 600.
keepalive = 620
worker_connections = 500  # Idle ones count, and a process may often open only 1,024 files.
graceful_timeout = 5
limit_request_line = 8190
loglevel = "warning"
control_socket_disable = True
worker_tmp_dir = str(data_folder().run)


class UrlStrippingFormatter(PrivateFormatter):
    """gunicorn quotes the address of a request that it could not serve."""

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        return re.sub(r"/.*", "/…", super().formatMessage(record))


def on_starting(server: Any) -> None:
    from django.urls import get_resolver

    for handler in server.log.error_log.handlers:
        handler.setFormatter(UrlStrippingFormatter())
    # Import every view once, before the fork, so that workers share them and no visitor waits for it.
    with fewer_collections():
        get_resolver().reverse_dict  # noqa: B018
    gc.freeze()


def post_fork(server: Any, worker: Any) -> None:
    use_own_scratch(data_folder())
