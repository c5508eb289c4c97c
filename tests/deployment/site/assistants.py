"""Assistants for tests that span processes."""

import time

from django.db import connection

from chat_stream import Quota, tool
from tests.site.assistants import Lab, refund


class Worker(Lab):
    @tool
    def refund_then_wait(self, ctx):
        result = refund(ctx, 1)
        ctx.stopped.wait(60)
        return result

    @tool
    def hold_connection(self, seconds: float):
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
            time.sleep(seconds)
        return "held"


class Restless(Worker):
    unwatched_timeout = 1


class Rationed(Worker):
    quotas = [Quota(messages=7, per="month")]


MOUNTED = [Worker, Restless, Rationed]
