"""Assistants for tests. Their model is the loopback provider, which each test scripts."""

import asyncio
import time
from decimal import Decimal

from chat_stream import Approval, Assistant, Tool, ToolError, tool
from project.shop.assistants import find_order
from tests.support.provider import MODELS


def refund(ctx, order_id):
    order = find_order(ctx, order_id)
    order.refunds.create(amount=order.total)
    return {"refunds": order.refunds.count(), "key": ctx.idempotency_key}


class Lab(Assistant):
    model = MODELS["openai"]
    instructions = "Be brief."
    allow_guests = True
    max_steps = 4
    max_retries = 0
    tools = [
        Tool(
            name="mirror",
            function=lambda ctx, arguments: arguments,
            schema={"type": "object", "properties": {}},
            description="A dynamic tool.",
        )
    ]

    @tool
    def add(self, a: int, b: int):
        """Add two numbers."""
        return {"sum": a + b}

    @tool
    def refunds(self, ctx, order_id: int = 1):
        return find_order(ctx, order_id).refunds.count()

    @tool(approval=Approval("Refund order {order_id}?"))
    def refund(self, ctx, order_id: int):
        return refund(ctx, order_id)

    @tool(approval=Approval("Pay out {amount}?", by="shop.add_refund", when=lambda ctx, amount: amount > 20))
    def pay_out(self, ctx, amount: Decimal):
        return refund(ctx, 1)

    @tool
    def slow_refund(self, ctx, seconds: float):
        """Ignores the stop flag, and has its effect at the end."""
        ctx.writer.data("began", True)
        time.sleep(seconds)
        return refund(ctx, 1)

    @tool
    async def nap(self, seconds: float):
        await asyncio.sleep(seconds)
        return "rested"

    @tool(client=True)
    def locate(self, precise: bool = False):
        """Ask the browser where it is."""

    @tool
    def count(self, ctx, to: int, gap: float = 0):
        for number in range(1, to + 1):
            ctx.stopped.wait(gap)
            yield {"at": number}

    @tool
    def decorate(self, ctx):
        """Writes one of each kind of part."""
        ctx.writer.data("progress", {"done": 0}, id="p")
        ctx.writer.data("toast", "Working", transient=True)
        ctx.writer.data("progress", {"done": 1}, id="p")
        ctx.writer.source("https://example.com/a", "A page")
        ctx.writer.document("A manual", "application/pdf", "manual.pdf")
        ctx.writer.file(ctx.save_file(b"a,b\n", "text/csv", "report.csv"), "text/csv", "report.csv")
        ctx.writer.metadata(mood="good")
        return "done"

    @tool
    def fail(self, politely: bool = False):
        raise ToolError("Out of stock.") if politely else RuntimeError("secret detail")


class Claude(Lab):
    model = MODELS["anthropic"]


class Gemini(Lab):
    model = MODELS["gemini"]


class Members(Lab):
    allow_guests = False


class Impatient(Lab):
    unwatched_timeout = 0


class Patient(Lab):
    unwatched_timeout = None


MOUNTED = [Lab, Claude, Gemini, Members, Impatient, Patient]
