from django.apps import AppConfig


class AnnotationConfig(AppConfig):
    name = "chartsift.apps.annotation"

    def ready(self) -> None:
        from chartsift.apps.annotation import subjects
        from chartsift.apps.annotation.signals import answers_changed
        from chartsift.apps.annotation.vocabularies import learned_terms
        from chartsift.apps.documents import signals

        signals.documents_ready.connect(subjects.add_subjects)
        signals.documents_reread.connect(subjects.reread_subjects)
        signals.documents_changed.connect(subjects.documents_changed)
        signals.documents_superseded.connect(subjects.supersede_subjects)
        signals.patients_changed.connect(subjects.refresh_patients)
        signals.reading_changed.connect(subjects.after_text_settings_change)
        answers_changed.connect(learned_terms.on_answers_changed)
