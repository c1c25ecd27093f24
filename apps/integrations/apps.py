from django.apps import AppConfig


class IntegrationsConfig(AppConfig):
    name = "chartsift.apps.integrations"

    def ready(self) -> None:
        from chartsift.apps.documents import signals
        from chartsift.apps.documents.importing.import_job import IMPORTERS
        from chartsift.apps.integrations import label_columns, project_import

        IMPORTERS[project_import.KIND] = project_import.import_project

        # This app is the last, so a document has its subject by the time that these hear of it.
        signals.documents_ready.connect(label_columns.import_pending_labels)
        signals.labels_arrived.connect(label_columns.import_pending_labels)
        signals.questions_wanted.connect(label_columns.questions_for_labels)
