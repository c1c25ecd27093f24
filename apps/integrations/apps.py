from django.apps import AppConfig


class IntegrationsConfig(AppConfig):
    name = "chartsift.apps.integrations"

    def ready(self) -> None:
        from chartsift.apps.charts.patients import date_proposals
        from chartsift.apps.documents import signals
        from chartsift.apps.documents.importing.import_job import IMPORTERS
        from chartsift.apps.integrations import label_columns, project_import
        from chartsift.apps.mailroom import document_dates

        IMPORTERS[project_import.KIND] = project_import.import_project
        date_proposals.dates_wanted.connect(document_dates.find_dates)

        # This app is the last, so a document has its subject by the time that these hear of it.
        signals.documents_ready.connect(label_columns.import_pending_labels)
        signals.labels_arrived.connect(label_columns.import_pending_labels)
        signals.questions_wanted.connect(label_columns.questions_for_labels)
