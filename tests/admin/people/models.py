"""A user model that shares little with Django's, and a site's own row that refers to a chat."""

from uuid import uuid4

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.models import PermissionsMixin
from django.db import models


class Person(AbstractBaseUser, PermissionsMixin):
    uuid = models.UUIDField(primary_key=True, default=uuid4)
    badge = models.PositiveIntegerField(unique=True)
    is_staff = True

    USERNAME_FIELD = "badge"

    objects = BaseUserManager()


class Customer(Person):
    class Meta:
        proxy = True


class Ticket(models.Model):
    chat = models.ForeignKey("chat_stream.Chat", models.PROTECT)

    def __str__(self):
        return "Still open"
