from django.apps import AppConfig


class SearchConfig(AppConfig):
    name = "chartsift.apps.search"

    def ready(self) -> None:
        from chartsift.apps.documents import signals
        from chartsift.apps.search.index import indexing

        signals.documents_ready.connect(indexing.queue_documents)
        signals.documents_reread.connect(indexing.queue_documents)
