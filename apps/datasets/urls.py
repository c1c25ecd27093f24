from django.urls import path

from chartsift.apps.datasets import api as endpoints
from chartsift.apps.datasets import pages as views
from chartsift.apps.datasets.deidentification import api as review_endpoints
from chartsift.apps.datasets.deidentification import pages as review_views

ONE = "datasets/<int:dataset_id>/"

pages = [
    path("datasets/", views.dataset_list, name="datasets"),
    path("datasets/new/", views.new_dataset, name="new-dataset"),
    path(ONE, views.dataset_page, name="dataset"),
    path(f"{ONE}data.<slug:extension>", views.download, name="dataset-file"),
    path(f"{ONE}rows/", views.rows_page, name="dataset-rows"),
    path(f"{ONE}since/<int:earlier_id>/", views.comparison_page, name="dataset-comparison"),
    path(f"{ONE}preview/", review_views.preview_page, name="dataset-preview"),
    path(f"{ONE}rare-words/", review_views.rare_words_page, name="dataset-rare-words"),
    path(f"{ONE}marks/", review_views.mark_words, name="dataset-marks"),
    path(f"{ONE}sample/", review_views.sample_page, name="dataset-sample"),
    path(f"{ONE}sample/verdicts/", review_views.record_verdict, name="dataset-sample-verdict"),
    path(f"{ONE}recheck/", review_views.recheck_page, name="dataset-recheck"),
    path(f"{ONE}approve/", review_views.approve, name="approve-dataset"),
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
    path(f"{ONE}preview/", review_endpoints.DatasetPreview.as_view(), name="dataset-preview"),
    path(f"{ONE}phrases/", review_endpoints.DatasetPhrases.as_view(), name="dataset-phrases"),
    path(f"{ONE}rare-words/", review_endpoints.DatasetRareWords.as_view(), name="dataset-rare-words"),
    path(f"{ONE}marks/", review_endpoints.DatasetMarks.as_view(), name="dataset-marks"),
    path(f"{ONE}sample/", review_endpoints.DatasetSample.as_view(), name="dataset-sample"),
    path(f"{ONE}sample/verdicts/", review_endpoints.DatasetSampleVerdict.as_view(), name="dataset-sample-verdict"),
    path(f"{ONE}recheck/", review_endpoints.DatasetRecheck.as_view(), name="dataset-recheck"),
    path(f"{ONE}approve/", review_endpoints.DatasetApproval.as_view(), name="approve-dataset"),
    path(f"{ONE}release/", endpoints.DatasetRelease.as_view(), name="release-dataset"),
    path(f"{ONE}withdraw/", endpoints.DatasetWithdrawal.as_view(), name="withdraw-dataset"),
    path(f"{ONE}key.csv", endpoints.PseudonymKey.as_view(), name="dataset-key"),
    path("spreadsheet/", endpoints.SearchSpreadsheet.as_view(), name="export-table"),
]
