from django.urls import path

from chartsift.apps.datasets import api as endpoints
from chartsift.apps.datasets import pages as views

ONE = "datasets/<int:dataset_id>/"

pages = [
    path("datasets/", views.dataset_list, name="datasets"),
    path("datasets/new/", views.new_dataset, name="new-dataset"),
    path(ONE, views.dataset_page, name="dataset"),
    path(f"{ONE}data.<slug:extension>", views.download, name="dataset-file"),
    path(f"{ONE}rows/", views.rows_page, name="dataset-rows"),
    path(f"{ONE}since/<int:earlier_id>/", views.comparison_page, name="dataset-comparison"),
    path(f"{ONE}preview/", views.preview_page, name="dataset-preview"),
    path(f"{ONE}approve/", views.approve, name="approve-dataset"),
    path(f"{ONE}release/", views.release, name="release-dataset"),
    path(f"{ONE}withdraw/", views.withdraw, name="withdraw-dataset"),
    path(f"{ONE}key.csv", views.download_key, name="dataset-key"),
    path("spreadsheet/", views.export_table, name="export-table"),
]
api = [
    path("datasets/", endpoints.DatasetList.as_view(), name="datasets"),
    path(ONE, endpoints.DatasetDetail.as_view(), name="dataset"),
    path(f"{ONE}data.<slug:extension>", endpoints.DatasetDownload.as_view(), name="dataset-file"),
    path(f"{ONE}sheet/", endpoints.DataSheet.as_view(), name="dataset-sheet"),
    path(f"{ONE}rows/", endpoints.DatasetRows.as_view(), name="dataset-rows"),
    path(f"{ONE}since/<int:earlier_id>/", endpoints.DatasetComparison.as_view(), name="dataset-comparison"),
    path(f"{ONE}preview/", endpoints.DatasetPreview.as_view(), name="dataset-preview"),
    path(f"{ONE}phrases/", endpoints.DatasetPhrases.as_view(), name="dataset-phrases"),
    path(f"{ONE}approve/", endpoints.DatasetApproval.as_view(), name="approve-dataset"),
    path(f"{ONE}release/", endpoints.DatasetRelease.as_view(), name="release-dataset"),
    path(f"{ONE}withdraw/", endpoints.DatasetWithdrawal.as_view(), name="withdraw-dataset"),
    path(f"{ONE}key.csv", endpoints.PseudonymKey.as_view(), name="dataset-key"),
    path("spreadsheet/", endpoints.SearchSpreadsheet.as_view(), name="export-table"),
]
