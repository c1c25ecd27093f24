from django.apps import AppConfig


class ErasureConfig(AppConfig):
    name = "chartsift.apps.erasure"

    def ready(self) -> None:
        from django_q.signals import pre_execute

        from chartsift.apps.erasure import caches

        pre_execute.connect(caches.clear_after_erasure)
