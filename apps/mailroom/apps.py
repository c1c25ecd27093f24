from django.apps import AppConfig


class MailroomConfig(AppConfig):
    name = "chartsift.apps.mailroom"

    def ready(self) -> None:
        from chartsift.apps.annotation.signals import answers_changed
        from chartsift.apps.documents import signals
        from chartsift.apps.mailroom import arrivals
        from chartsift.apps.mailroom.outbound import corrections

        signals.mail_expected.connect(arrivals.is_expected)
        signals.mail_arrived.connect(arrivals.admit)
        signals.documents_ready.connect(arrivals.after_reading)
        signals.documents_reread.connect(arrivals.after_reading)
        signals.documents_changed.connect(arrivals.after_change)
        signals.documents_changed.connect(corrections.after_change)
        signals.patients_described.connect(corrections.after_details)
        signals.documents_ready.connect(corrections.after_reading)
        signals.documents_reread.connect(corrections.after_reading)
        answers_changed.connect(corrections.after_answers)
        signals.documents_superseded.connect(arrivals.after_replacement)
