"""The test site's URLs, with an assistant that may take many steps."""

from chat_stream.urls import mount
from tests.site import urls
from tests.site.assistants import Lab


class Tireless(Lab):
    max_steps = 20


urlpatterns = [mount("api/tireless", Tireless), *urls.urlpatterns]
