from django.urls import path

from chartsift.apps.overview import views

pages = [path("overview/", views.overview, name="overview")]
