from django.db import models


class Order(models.Model):
    quantity = models.PositiveSmallIntegerField()
    total = models.DecimalField(max_digits=10, decimal_places=2, null=True, editable=False)
