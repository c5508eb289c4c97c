from django.contrib import admin
from django.urls import path

from chat_stream.urls import mount
from project.shop.assistants import Support

urlpatterns = [
    path("admin/", admin.site.urls),
    mount("api/chat", Support, page=""),
]
