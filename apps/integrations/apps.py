from django.apps import AppConfig


class IntegrationsConfig(AppConfig):
    name = "chartsift.apps.integrations"

    def ready(self) -> None:
        from chartsift.apps.annotation.signals import subjects_added
        from chartsift.apps.documents import signals
        from chartsift.apps.documents.importing.import_job import IMPORTERS
        from chartsift.apps.documents.signals import import_hooks
        from chartsift.apps.integrations import label_columns, project_import

        IMPORTERS[project_import.KIND] = project_import.import_project

        subjects_added.connect(label_columns.import_pending_labels)
        signals.labels_arrived.connect(label_columns.import_pending_labels)
        import_hooks.label_questions = label_columns.questions_for_labels
