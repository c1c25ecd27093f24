from django.urls import path

from chartsift.workflows.overview import overview

pages = [path("overview/", overview, name="overview")]
