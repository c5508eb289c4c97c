from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from chat_stream.views.access import identify
from project.shop.assistants import Support
from project.shop.models import Order


def orders(request: HttpRequest) -> HttpResponse:
    """An ordinary page of the shop, with the chat set into it."""
    owner = identify(request, Support())
    found = Order.objects.of(owner.key).prefetch_related("refunds")
    return render(request, "shop/orders.html", {"orders": found})
