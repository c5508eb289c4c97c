from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.db.models import QuerySet
from django.utils.translation import gettext_lazy as _

from chat_stream import Approval, Assistant, Context, ToolError, tool
from project.shop import scripted
from project.shop.models import Order

ROUTE = ["Left the warehouse", "At the sorting centre", "With the local courier"]


def find_order(ctx: Context, number: int) -> Order:
    if order := Order.objects.of(ctx.owner).filter(number=number).first():
        return order
    raise ToolError(f"There is no order {number}.")


class Support(Assistant):
    model = settings.CHAT_MODEL or scripted.MODEL
    instructions = (
        "You are the support assistant of a small tea shop. Be brief and kind. "
        "Use the tools for facts about orders, and never guess them."
    )
    allow_guests = True

    title = _("Tea shop support")
    greeting = _("How can we help?")
    suggestions = [
        _("Show my orders"),
        _("Track order 2"),
        _("Refund order 1"),
        _("What is your returns policy?"),
    ]

    @tool(label=_("Listing your orders"))
    def list_orders(self, ctx: Context) -> QuerySet[Order, Any]:
        """List the customer's orders."""
        return Order.objects.of(ctx.owner).values("number", "item", "total", "status")

    @tool(label=_("Looking up the order"))
    def lookup_order(self, ctx: Context, order_id: int) -> dict[str, Any]:
        """Get an order's item, total and status, and the number of refunds made."""
        order = find_order(ctx, order_id)
        facts = {"item": order.item, "total": order.total, "status": order.status}
        return {"order_id": order.number, **facts, "refunds": order.refunds.count()}

    @tool(label=_("Tracking the parcel"))
    def track_parcel(self, ctx: Context, order_id: int) -> Iterator[dict[str, Any]]:
        """Ask the carrier where an order's parcel is."""
        find_order(ctx, order_id)
        for place in ROUTE:
            ctx.stopped.wait(0.5)  # A real carrier would take a while too.
            yield {"order_id": order_id, "location": place}

    @tool(label=_("Reading the returns policy"))
    def returns_policy(self, ctx: Context) -> str:
        """Get the shop's returns policy."""
        ctx.writer.source("/shop/#returns", "Returns policy")
        return "Anything unopened can be returned within 30 days for a full refund."

    @tool(label=_("Refunding the order"), approval=Approval(_("Refund order {order_id} in full?")))
    def refund_order(self, ctx: Context, order_id: int) -> dict[str, Any]:
        """Refund an order in full."""
        order = find_order(ctx, order_id)
        refund = order.refunds.create(amount=order.total)
        return {"order_id": order.number, "refunded": refund.amount}
