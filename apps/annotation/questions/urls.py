from django.urls import path

from chartsift.apps.annotation.questions import api as endpoints
from chartsift.apps.annotation.questions import pages as views

pages = [
    path("questions/", views.question_list, name="questions"),
    path("questions/+/", views.new_question, name="new-question"),  # no key can hold a plus
    path("questions/<str:key>/", views.question_detail, name="question"),
    path("questions/<str:key>/rearrange/", views.move_or_retire, name="rearrange-question"),
    path("questions/<str:key>/send-back/", views.send_back, name="send-back"),
    path("questions/<str:key>/terms/", views.terms_page, name="finding-terms"),
    path("questions/<str:key>/options/<int:option_id>/", views.option_detail, name="option"),
]
api = [
    path("questions/", endpoints.QuestionList.as_view(), name="questions"),
    path("questions/<str:key>/", endpoints.QuestionDetail.as_view(), name="question"),
    path("questions/<str:key>/options/", endpoints.QuestionOptions.as_view(), name="options"),
    path("questions/<str:key>/merge/", endpoints.MergeOption.as_view(), name="merge"),
    path("questions/<str:key>/send-back/", endpoints.SendBack.as_view(), name="send-back"),
    path("question-file/", endpoints.QuestionFileView.as_view(), name="question-file"),
    path("question-templates/", endpoints.UseTemplate.as_view(), name="question-templates"),
]
