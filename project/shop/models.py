from decimal import Decimal
from typing import Any

from django.db import models
from django.dispatch import receiver

from chat_stream.signals import guest_logged_in

SAMPLES = [
    (1, "Cast-iron teapot", Decimal("48.00"), "delivered"),
    (2, "Jasmine pearls, 200 g", Decimal("19.50"), "shipped"),
    (3, "Two stoneware cups", Decimal("32.00"), "processing"),
]


class OrderManager(models.Manager["Order"]):
    def of(self, owner: str) -> models.QuerySet["Order"]:
        """A visitor's orders. They get the samples the first time that anyone looks."""
        orders = self.filter(owner=owner).order_by("number")
        if not orders.exists():
            samples = [Order(owner=owner, number=n, item=i, total=t, status=s) for n, i, t, s in SAMPLES]
            self.bulk_create(samples, ignore_conflicts=True)
        return orders


class Order(models.Model):
    owner = models.CharField(max_length=200)
    number = models.PositiveIntegerField()
    item = models.CharField(max_length=100)
    total = models.DecimalField(max_digits=8, decimal_places=2)
    status = models.CharField(max_length=20)

    objects = OrderManager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "number"], name="shop_order_number")]

    def __str__(self) -> str:
        return f"Order {self.number}"


class Refund(models.Model):
    order = models.ForeignKey(Order, models.CASCADE, related_name="refunds")
    amount = models.DecimalField(max_digits=8, decimal_places=2)

    def __str__(self) -> str:
        return f"Refund of {self.amount}"


@receiver(guest_logged_in)
def keep_orders(guest: str, user: Any, **kwargs: Any) -> None:
    owner = f"user:{user.pk}"
    if not Order.objects.filter(owner=owner).exists():
        Order.objects.filter(owner=guest).update(owner=owner)
