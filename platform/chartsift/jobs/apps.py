from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules

from chartsift.jobs.liveness import configure_connections


class JobsConfig(AppConfig):
    name = "chartsift.jobs"

    def ready(self) -> None:
        configure_connections()
        autodiscover_modules("tasks")
