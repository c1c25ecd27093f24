from django.apps import AppConfig


class MailroomConfig(AppConfig):
    name = "chartsift.apps.mailroom"

    def ready(self) -> None:
        from chartsift.apps.annotation.signals import answers_changed
        from chartsift.apps.documents import signals
        from chartsift.apps.documents.signals import import_hooks
        from chartsift.apps.mailroom import intake
        from chartsift.apps.mailroom.outbound import corrections

        import_hooks.goes_to_mail_room = intake.is_expected
        signals.mail_arrived.connect(intake.add_faxes)
        signals.documents_ready.connect(intake.after_ocr)
        signals.documents_reread.connect(intake.after_ocr)
        signals.documents_changed.connect(intake.after_change)
        signals.documents_changed.connect(corrections.after_change)
        signals.patients_described.connect(corrections.after_patient_change)
        signals.documents_ready.connect(corrections.after_ocr)
        signals.documents_reread.connect(corrections.after_ocr)
        answers_changed.connect(corrections.after_answers)
        signals.documents_superseded.connect(intake.after_replacement)
