from django.apps import AppConfig


class AccessReportConfig(AppConfig):
    name = "chartsift.apps.access_report"

    def ready(self) -> None:
        from chartsift.apps.access_report import list_auditing
        from chartsift.web.paging import rows_listed

        rows_listed.connect(list_auditing.audit_listed_rows)
