from django.apps import AppConfig


class ChartsConfig(AppConfig):
    name = "chartsift.apps.charts"

    def ready(self) -> None:
        from chartsift.apps.charts.triage import sign_offs
        from chartsift.apps.documents import signals

        signals.documents_changed.connect(sign_offs.reopen_changed)
