from django.apps import AppConfig


class ErasureConfig(AppConfig):
    name = "chartsift.apps.erasure"

    def ready(self) -> None:
        from django_q.signals import pre_execute

        from chartsift.apps.documents.signals import feed_imported
        from chartsift.apps.erasure import caches, reimports, upload_index
        from chartsift.apps.integrations.inbound import feeds

        pre_execute.connect(caches.clear_after_erasure)
        feed_imported.connect(upload_index.after_import)
        feeds.hooks.erasure_check = reimports.erasure_check
