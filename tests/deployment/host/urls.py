from channels.layers import get_channel_layer
from django.db import transaction
from django.http import JsonResponse
from django.urls import path

from tests.deployment.site.urls import urlpatterns as shared


@transaction.non_atomic_requests("default")
@transaction.non_atomic_requests("other")
async def echo(request):
    """The site's own use of its channel layer, on the server's loop."""
    layer = get_channel_layer()
    channel = await layer.new_channel()
    await layer.send(channel, {"type": "echo"})
    return JsonResponse(await layer.receive(channel))


urlpatterns = [path("echo", echo), *shared]
