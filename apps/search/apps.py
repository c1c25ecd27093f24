from django.apps import AppConfig


class SearchConfig(AppConfig):
    name = "chartsift.apps.search"

    def ready(self) -> None:
        from chartsift.apps.documents import signals
        from chartsift.apps.search.words import indexing

        signals.documents_ready.connect(indexing.note_read)
        signals.documents_reread.connect(indexing.note_read)
