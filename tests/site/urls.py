from django.contrib.auth import get_user_model, login
from django.http import HttpResponse
from django.urls import path
from django.views.decorators.csrf import ensure_csrf_cookie

from chat_stream.urls import mount
from project.urls import urlpatterns as demo
from tests.site import assistants


@ensure_csrf_cookie
def sign_in(request, name):
    user, _ = get_user_model().objects.get_or_create(
        username=name, defaults={"is_superuser": name == "staff", "is_staff": name == "staff"}
    )
    login(request, user)
    return HttpResponse()


sign_in.login_required = False

urlpatterns = [
    path("sign-in/<name>", sign_in),
    *(mount(f"api/{each.name}", each, page=f"{each.name}/") for each in assistants.MOUNTED),
    *demo,
]
