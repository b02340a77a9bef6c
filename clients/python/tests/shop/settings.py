"""SHOP_DATABASE_URL names the database. SHOP_DATABASE and SHOP_SETTINGS are JSON that adds to the settings."""

import json
import os

from psycopg.conninfo import conninfo_to_dict

_options = conninfo_to_dict(os.environ["SHOP_DATABASE_URL"])
_added = json.loads(os.environ.get("SHOP_DATABASE", "{}"))

DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": _options.pop("dbname"),
        **_added,
        "OPTIONS": _options | _added.get("OPTIONS", {}),
    }
}
INSTALLED_APPS = ["sluice.django", "shop"]
TASKS = {"default": {"BACKEND": "sluice.django.Backend", "QUEUES": ["default", "idle", "pooled", "kept", "stopped"]}}
SLUICE = {"WORKER": {"name": "shop", "retry": {"max_attempts": 2, "delay": 0}, "grace": 0}}
TIME_ZONE = "Asia/Tokyo"

globals().update(json.loads(os.environ.get("SHOP_SETTINGS", "{}")))
