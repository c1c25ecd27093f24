from django.urls import path

from chartsift.jobs import api as endpoints
from chartsift.jobs import pages as views
from chartsift.jobs.health import healthz

urlpatterns = [path("healthz", healthz, name="healthz")]
pages = [
    path("jobs/", views.jobs, name="jobs"),
    path("jobs/cancel/", views.cancel, name="cancel-jobs"),
    path("jobs/retry/", views.retry, name="retry-jobs"),
]
api = [
    path("jobs/", endpoints.Jobs.as_view(), name="jobs"),
    path("jobs/progress/", endpoints.Progress.as_view(), name="job-progress"),
    path("jobs/cancel/", endpoints.Cancel.as_view(), name="cancel-jobs"),
    path("jobs/retry/", endpoints.Retry.as_view(), name="retry-jobs"),
    path("jobs/<int:job_id>/", endpoints.OneJob.as_view(), name="job"),
]
