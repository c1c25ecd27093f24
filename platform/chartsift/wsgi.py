import os

from django.core.wsgi import get_wsgi_application

from chartsift.launcher.environment import fewer_collections

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "chartsift.settings")
with fewer_collections():
    application = get_wsgi_application()
