"""A Django project, for test_django.py and test_django_schema.py."""
