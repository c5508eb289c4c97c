from chat_stream.urls import mount
from tests.deployment.site import assistants
from tests.site.urls import urlpatterns as shared

urlpatterns = [*(mount(f"api/{each.name}", each) for each in assistants.MOUNTED), *shared]
