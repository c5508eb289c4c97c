from django.contrib.auth.models import Group
from django.db import transaction
from pydantic import BaseModel

from chat_stream import Approval, Assistant, Quota, ToolError, tool
from chat_stream.urls import mount


class Page(BaseModel):
    page: str = ""


class Clerk(Assistant):
    model = "any/model"
    instructions = "Mind the groups."
    extra = Page
    quotas = [Quota(usd=1, per="month")]

    @tool
    def groups(self):
        return Group.objects.order_by("name").values_list("name", flat=True)

    @tool
    def add(self, name: str):
        return Group.objects.create(name=name).name

    @tool
    async def add_async(self, name: str):
        await Group.objects.acreate(name=name)
        return await Group.objects.acount()

    @tool
    def add_and_undo(self, ctx, name: str):
        with transaction.atomic():
            Group.objects.create(name=name)
            ctx.writer.data("note", name)
            ctx.stopped.wait(0.05)  # Long enough for other threads to want the connection.
            raise ToolError("Undone.")

    @tool(approval=Approval("Remove {name}?", by="auth.delete_group"))
    def remove(self, name: str):
        return Group.objects.filter(name=name).delete()[0]

    @tool
    def where(self, ctx):
        return [ctx.extra.page, str(ctx.about)]

    @tool(client=True)
    def locate(self):
        """Ask the browser."""

    @tool
    def hang(self, ctx):
        ctx.stopped.wait()


class TitledClerk(Clerk):
    title_model = "any/titler"
    fallback_models = ["any/other"]


urlpatterns = [mount("clerk", Clerk), mount("titled", TitledClerk)]
