"""A Django site that describes each body that it gets, and serves the folder that it runs in."""

import hashlib
import os

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path
from django.views.static import serve

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="test", DATA_UPLOAD_MAX_MEMORY_SIZE=None)


def digest(request):
    return HttpResponse(f"{len(request.body)} {hashlib.sha256(request.body).hexdigest()}")


urlpatterns = [
    path("digest", digest),
    path("django/<path:path>", serve, {"document_root": os.getcwd()}),
]
application = get_wsgi_application()
