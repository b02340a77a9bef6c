from decimal import Decimal

from django_tasks import task  # In Django 6: from django.tasks import task

from .models import Order


@task
def bill(order_id: int) -> None:
    order = Order.objects.get(pk=order_id)
    order.total = order.quantity * Decimal("14.00")
    order.save()
