from django.urls import path

from chartsift.apps.annotation.questions import api as endpoints
from chartsift.apps.annotation.questions import pages as views

pages = [
    path("questions/", views.question_list, name="questions"),
    path("questions/+/", views.new_question, name="new-question"),  # no key can hold a plus
    path("questions/<str:key>/", views.one_question, name="question"),
    path("questions/<str:key>/rearrange/", views.rearrange, name="rearrange-question"),
    path("questions/<str:key>/send-back/", views.send_back, name="send-back"),
    path("questions/<str:key>/options/<int:option_id>/", views.one_option, name="option"),
]
api = [
    path("questions/", endpoints.Questions.as_view(), name="questions"),
    path("questions/<str:key>/", endpoints.OneQuestion.as_view(), name="question"),
    path("questions/<str:key>/options/", endpoints.Options.as_view(), name="options"),
    path("questions/<str:key>/merge/", endpoints.Merge.as_view(), name="merge"),
    path("questions/<str:key>/send-back/", endpoints.SendBack.as_view(), name="send-back"),
    path("question-file/", endpoints.QuestionFile.as_view(), name="question-file"),
    path("question-templates/", endpoints.UseTemplate.as_view(), name="question-templates"),
]
