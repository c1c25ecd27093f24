from django.urls import path

from chartsift.jobs import api as endpoints
from chartsift.jobs import health
from chartsift.jobs import pages as views

urlpatterns = [
    path("healthz", health.healthz, name="healthz"),
    path("metrics", health.metrics, name="metrics"),
    path("status/", health.status_page, name="status"),
    path("api/v1/status/", health.InstallationStatusView.as_view(), name="api-status"),
]
pages = [
    path("jobs/", views.jobs, name="jobs"),
    path("jobs/cancel/", views.cancel, name="cancel-jobs"),
    path("jobs/retry/", views.retry, name="retry-jobs"),
]
api = [
    path("jobs/", endpoints.JobList.as_view(), name="jobs"),
    path("jobs/progress/", endpoints.JobProgress.as_view(), name="job-progress"),
    path("jobs/cancel/", endpoints.CancelJobs.as_view(), name="cancel-jobs"),
    path("jobs/retry/", endpoints.RetryJobs.as_view(), name="retry-jobs"),
    path("jobs/<int:job_id>/", endpoints.JobDetail.as_view(), name="job"),
]
