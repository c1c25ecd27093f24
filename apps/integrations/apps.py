from django.apps import AppConfig


class IntegrationsConfig(AppConfig):
    name = "chartsift.apps.integrations"

    def ready(self) -> None:
        from chartsift.apps.charts.patients import dating
        from chartsift.apps.documents import signals
        from chartsift.apps.documents.intake.import_job import OPENERS
        from chartsift.apps.integrations import importing, labelled_imports
        from chartsift.apps.mailroom import document_dates

        OPENERS[importing.KIND] = importing.open_project
        dating.dates_wanted.connect(document_dates.find_dates)

        # This app is the last, so a document has its subject by the time that these hear of it.
        signals.documents_ready.connect(labelled_imports.take_labels)
        signals.labels_arrived.connect(labelled_imports.take_labels)
        signals.questions_wanted.connect(labelled_imports.questions_for_labels)
