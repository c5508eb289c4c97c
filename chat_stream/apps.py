from importlib import import_module

from django.apps import AppConfig, apps
from django.contrib.auth import get_user_model
from django.contrib.auth.signals import user_logged_in
from django.db.models.signals import post_delete, pre_delete
from django.utils.module_loading import autodiscover_modules, import_string
from django.utils.translation import gettext_lazy as _


class ChatStreamConfig(AppConfig):
    name = "chat_stream"
    verbose_name = _("Chat")
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        # These modules use models, which cannot be imported until now.
        import_module("chat_stream.checks")
        user_logged_in.connect(import_string("chat_stream.views.access.adopt_guest_chats"))
        post_delete.connect(
            import_string("chat_stream.store.files.delete_content"), self.get_model("Attachment")
        )
        for model in apps.get_models():
            # A proxy of the user model sends signals under its own name.
            if model._meta.concrete_model is get_user_model()._meta.concrete_model:
                pre_delete.connect(import_string("chat_stream.privacy.erase_deleted_user"), model)
        autodiscover_modules("assistants")
