from django.contrib import admin
from django.urls import path

from chat_stream.urls import mount
from project.shop import views
from project.shop.assistants import Support

urlpatterns = [
    path("admin/", admin.site.urls),
    path("shop/", views.orders, name="shop"),
    mount("api/chat", Support, page=""),
]
