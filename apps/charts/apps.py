from django.apps import AppConfig


class ChartsConfig(AppConfig):
    name = "chartsift.apps.charts"

    def ready(self) -> None:
        from chartsift.apps.charts.patients import contents
        from chartsift.apps.charts.triage import sign_offs
        from chartsift.apps.documents import signals

        signals.documents_changed.connect(sign_offs.reopen_changed)
        signals.documents_ready.connect(contents.after_ocr)
        signals.documents_reread.connect(contents.after_ocr)
        signals.documents_changed.connect(contents.after_change)
        signals.reading_changed.connect(contents.after_settings_change)
