import os

from psycopg.conninfo import conninfo_to_dict

INSTALLED_APPS = ["shop", "sluice.django"]
TASKS = {"default": {"BACKEND": "sluice.django.Backend"}}

_database = conninfo_to_dict(os.environ["SLUICE_DATABASE_URL"])
DATABASES = {
    "default": {"ENGINE": "django.db.backends.postgresql", "NAME": _database.pop("dbname"), "OPTIONS": _database},
}

ALLOWED_HOSTS = ["localhost", "127.0.0.1"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
ROOT_URLCONF = "shop.urls"
SECRET_KEY = "for this example only"
