from django.apps import AppConfig


class OverviewConfig(AppConfig):
    name = "chartsift.apps.overview"

    def ready(self) -> None:
        from chartsift.accounts.signals import project_created
        from chartsift.apps.overview.project_setup import set_up_project

        project_created.connect(set_up_project)
