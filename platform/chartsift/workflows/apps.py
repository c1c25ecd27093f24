from django.apps import AppConfig


class WorkflowsConfig(AppConfig):
    name = "chartsift.workflows"

    def ready(self) -> None:
        from django_q.signals import pre_execute

        from chartsift.apps.documents import signals
        from chartsift.apps.documents.intake.import_job import OPENERS
        from chartsift.apps.mailroom import document_dates
        from chartsift.apps.search.patients import dating
        from chartsift.workflows import labelled_imports
        from chartsift.workflows.erasure import caches
        from chartsift.workflows.interchange import importing

        OPENERS[importing.KIND] = importing.open_project
        pre_execute.connect(caches.before_work)
        dating.dates_wanted.connect(document_dates.find_dates)

        # This app is the last, so a document has its subject by the time that these hear of it.
        signals.documents_ready.connect(labelled_imports.take_labels)
        signals.labels_arrived.connect(labelled_imports.take_labels)
        signals.questions_wanted.connect(labelled_imports.questions_for_labels)
