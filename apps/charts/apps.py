from django.apps import AppConfig


class ChartsConfig(AppConfig):
    name = "chartsift.apps.charts"

    def ready(self) -> None:
        from chartsift.apps.charts.triage import marks
        from chartsift.apps.documents import signals

        signals.documents_changed.connect(marks.reopen_changed)
