from django.db import transaction
from django.forms import modelform_factory
from django.http import HttpRequest, JsonResponse
from django.shortcuts import get_object_or_404
from django.urls import path

from .models import Order
from .tasks import bill

OrderForm = modelform_factory(Order, fields=["quantity"])


def place(request: HttpRequest) -> JsonResponse:
    form = OrderForm(request.POST)
    if not form.is_valid():
        return JsonResponse(form.errors, status=400)
    with transaction.atomic():  # The order and its job commit together, so there is no on_commit.
        order = form.save()
        bill.enqueue(order.pk)
    return JsonResponse({"order": order.pk}, status=202)


def receipt(request: HttpRequest, pk: int) -> JsonResponse:
    return JsonResponse({"total": get_object_or_404(Order, pk=pk).total})


urlpatterns = [path("orders", place), path("orders/<int:pk>", receipt)]
