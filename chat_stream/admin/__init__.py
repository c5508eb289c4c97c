"""The admin's pages. To use another `AdminSite`, register these four classes with it in the same way."""

from django.contrib import admin

from chat_stream.admin.approvals import ApprovalAdmin
from chat_stream.admin.chats import ChatAdmin
from chat_stream.admin.runs import RunAdmin
from chat_stream.admin.usage import UsageAdmin
from chat_stream.models import ApprovalRequest, Chat, ModelCall, Run

__all__ = ["ApprovalAdmin", "ChatAdmin", "RunAdmin", "UsageAdmin"]

admin.site.register(Chat, ChatAdmin)
admin.site.register(Run, RunAdmin)
admin.site.register(ApprovalRequest, ApprovalAdmin)
admin.site.register(ModelCall, UsageAdmin)
