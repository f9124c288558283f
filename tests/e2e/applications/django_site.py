"""A small Django site with the middleware of a new project. Run as a script, it creates its database."""

import os
import time

import django
from django.conf import settings

settings.configure(
    SECRET_KEY="test", ALLOWED_HOSTS=["*"], ROOT_URLCONF=__name__,
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "site.db", "OPTIONS": {"timeout": 30}}},
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "django.contrib.sessions"],
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "OPTIONS": {
        "loaders": [("django.template.loaders.locmem.Loader", {"registration/login.html": "{% csrf_token %}"})]}}],
    MIDDLEWARE=["django.middleware.security.SecurityMiddleware",
                "django.middleware.gzip.GZipMiddleware",
                "django.contrib.sessions.middleware.SessionMiddleware",
                "django.middleware.common.CommonMiddleware",
                "django.middleware.csrf.CsrfViewMiddleware",
                "django.contrib.auth.middleware.AuthenticationMiddleware",
                "django.middleware.clickjacking.XFrameOptionsMiddleware"])
django.setup()

from django.contrib.auth.decorators import login_required  # noqa: E402
from django.contrib.auth.models import User  # noqa: E402
from django.contrib.auth.views import LoginView  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.core.wsgi import get_wsgi_application  # noqa: E402
from django.http import HttpResponse  # noqa: E402
from django.urls import path  # noqa: E402
from django.views.decorators.cache import cache_control  # noqa: E402


@cache_control(max_age=60)
def show_news(request):
    """Reading the user makes Django add `Vary: Cookie`."""
    name = request.user.username or "guest"
    with open("news.log", "a") as log:
        print(name, file=log)
    time.sleep(0.1)
    return HttpResponse(f"<p>Hello, {name}</p>" + "<p>News</p>" * 100)


@login_required
def show_account(request):
    return HttpResponse(request.user.username)


urlpatterns = [path("news/", show_news), path("account/", show_account), path("login/", LoginView.as_view())]
application = get_wsgi_application()

if __name__ == "__main__":
    call_command("migrate", verbosity=0)
    for username in os.environ["USERNAMES"].split():
        User.objects.create_user(username, password=username)
