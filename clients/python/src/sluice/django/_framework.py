"""The tasks framework: Django's own from 6.0, and its backport before."""

from typing import TYPE_CHECKING

import django

if TYPE_CHECKING or django.VERSION < (6, 0):
    try:
        from django_tasks import base, checks, exceptions, signals, task_backends
        from django_tasks.backends.base import BaseTaskBackend
        from django_tasks.exceptions import InvalidTaskError as InvalidTask
        from django_tasks.utils import normalize_json
    except ModuleNotFoundError as error:
        raise ImportError("before Django 6, tasks need their backport: pip install django-tasks") from error
else:
    from django.tasks import base, checks, exceptions, signals, task_backends
    from django.tasks.backends.base import BaseTaskBackend
    from django.tasks.exceptions import InvalidTask
    from django.utils.json import normalize_json

__all__ = [
    "BaseTaskBackend",
    "InvalidTask",
    "base",
    "checks",
    "exceptions",
    "normalize_json",
    "signals",
    "task_backends",
]
