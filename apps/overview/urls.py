from django.urls import path

from chartsift.apps.overview import pages as views

pages = [path("overview/", views.overview, name="overview")]
