from typing import Any

from django.apps import AppConfig


class AnnotationConfig(AppConfig):
    name = "chartsift.apps.annotation"

    def ready(self) -> None:
        from chartsift.apps.annotation import subjects
        from chartsift.apps.annotation.signals import answers_changed
        from chartsift.apps.annotation.vocabularies import learned_terms
        from chartsift.apps.documents import signals

        handlers = {
            signals.documents_ready: subjects.add_subjects,
            signals.documents_reread: subjects.reread_subjects,
            signals.documents_changed: subjects.documents_changed,
            signals.documents_superseded: subjects.supersede_subjects,
        }

        def receive(signal: Any, project_id: int, document_ids: list[int], **_: Any) -> None:
            handlers[signal](project_id, document_ids)

        def refresh_patients(project_id: int, patient_ids: list[int], **_: Any) -> None:
            subjects.refresh_patients(project_id, patient_ids)

        for signal in handlers:
            signal.connect(receive, weak=False)
        signals.reading_changed.connect(subjects.after_text_settings_change)
        answers_changed.connect(learned_terms.after_answers)
        signals.patients_changed.connect(refresh_patients, weak=False)
