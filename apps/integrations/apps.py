from functools import partial
from pkgutil import resolve_name

from django.apps import AppConfig

_FHIR_SENDER = "chartsift.apps.integrations.delivery.fhir_sender"  # It makes PDFs, so only a worker imports it.


class IntegrationsConfig(AppConfig):
    name = "chartsift.apps.integrations"

    def ready(self) -> None:
        from chartsift.apps.annotation.signals import subjects_added
        from chartsift.apps.documents import signals
        from chartsift.apps.documents.importing.import_job import IMPORTERS
        from chartsift.apps.documents.signals import import_hooks
        from chartsift.apps.integrations import label_columns
        from chartsift.apps.integrations.labelling_tools import project_import
        from chartsift.apps.integrations.redcap import records
        from chartsift.parsers import redcap

        IMPORTERS[project_import.KIND] = project_import.import_project
        IMPORTERS[redcap.UPLOAD_KIND] = records.import_records

        subjects_added.connect(label_columns.import_pending_labels)
        signals.labels_arrived.connect(label_columns.import_pending_labels)
        import_hooks.label_questions = label_columns.questions_for_labels
        _connect_outbound()


def _connect_outbound() -> None:
    from chartsift.apps.annotation.signals import comment_added, work_returned
    from chartsift.apps.documents import signals
    from chartsift.apps.integrations import outbox, periodic
    from chartsift.apps.integrations.alerts import teamwork, warm_up
    from chartsift.apps.integrations.delivery import destinations
    from chartsift.apps.integrations.models import EventType
    from chartsift.apps.mailroom.outbound.deliveries import hooks
    from chartsift.apps.mailroom.signals import delivery_attempted, documents_filed
    from chartsift.apps.search.signals import documents_indexed
    from chartsift.jobs.signals import worker_idle, worker_woke

    for signal, event_type in (
        (signals.documents_ready, EventType.READY),
        (signals.documents_changed, EventType.CHANGED),
        (signals.documents_superseded, EventType.SUPERSEDED),
        (documents_filed, EventType.FILED),
        (documents_indexed, EventType.INDEXED),
    ):
        signal.connect(partial(outbox.record, event_type), weak=False)
    worker_woke.connect(periodic.run_due)
    worker_idle.connect(warm_up.warm_up)
    comment_added.connect(teamwork.after_comment)
    work_returned.connect(teamwork.after_return)
    hooks.send_fhir = lambda *arguments: resolve_name(f"{_FHIR_SENDER}:send")(*arguments)
    delivery_attempted.connect(destinations.record_attempt)
