from django.urls import path

from chartsift.apps.overview.pages import overview, project_home, sample_project

urlpatterns = [path("sample-project/", sample_project, name="sample-project")]
pages = [path("", project_home, name="project"), path("overview/", overview, name="overview")]
