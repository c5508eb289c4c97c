"""Another admin site, and no assistant mounted."""

from django.contrib.admin import AdminSite
from django.urls import path

from chat_stream.admin import ApprovalAdmin, ChatAdmin, RunAdmin, UsageAdmin
from chat_stream.models import ApprovalRequest, Chat, ModelCall, Run

office = AdminSite(name="office")
office.register(Chat, ChatAdmin)
office.register(Run, RunAdmin)
office.register(ApprovalRequest, ApprovalAdmin)
office.register(ModelCall, UsageAdmin)

urlpatterns = [path("office/", office.urls)]
