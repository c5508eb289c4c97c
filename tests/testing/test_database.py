"""Plain `TestCase`s, so that Django's own runner can also run them on SQLite in memory."""

import time
from concurrent.futures import ThreadPoolExecutor

from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.core.exceptions import SynchronousOnlyOperation
from django.db import connection, connections, transaction
from django.test import TestCase, TransactionTestCase, override_settings
from django.test.utils import CaptureQueriesContext

from chat_stream.generation import aask, ask
from chat_stream.models import ChunkBatch, Run
from chat_stream.testing import Call, ChatClient, ScriptedModel
from chat_stream.testing.database import SharedConnections
from tests.testing.assistants import Clerk


class Cases:
    def setUp(self):
        self.enterContext(override_settings(ROOT_URLCONF="tests.testing.assistants"))
        self.ann = get_user_model().objects.create_user("ann")
        self.chat = ChatClient(Clerk, self.ann)
        Group.objects.create(name="first")

    def names(self):
        return sorted(Group.objects.values_list("name", flat=True))

    def test_sync_and_async_tools_share_the_tests_rows(self):
        with ScriptedModel(Call(Clerk.add, name="sync"), Call(Clerk.add_async, name="async"), "Done."):
            reply = self.chat.send("Add two")
        self.assertEqual([call.output for call in reply.tools], ["sync", 3])
        self.assertEqual(self.names(), ["async", "first", "sync"])

    def test_a_tools_rollback_undoes_only_its_own_work(self):
        tools = [Clerk.add_and_undo, Clerk.add, Clerk.add_async] * 3
        with ScriptedModel([Call(each, name=str(n)) for n, each in enumerate(tools)], "Done."):
            self.chat.send("All at once")
        self.assertEqual(self.names(), ["1", "2", "4", "5", "7", "8", "first"])
        stored = sum(len(batch.data.split("\n")) for batch in ChunkBatch.objects.all())
        self.assertEqual(stored, Run.objects.get().last_seq)

    def test_a_tools_failed_write_spoils_nothing(self):
        with (
            ScriptedModel(Call(Clerk.add, name="first"), "It exists."),
            self.assertLogs("chat_stream", "ERROR"),
        ):
            reply = self.chat.send("Add it again")
        self.assertEqual((reply.tools[0].error, reply.status), ("The tool failed.", "completed"))
        self.assertEqual(self.names(), ["first"])

    async def test_an_async_test(self):
        async with ScriptedModel(Call(Clerk.groups), "One.") as model:
            answer = await aask(Clerk, "Which groups?", user=self.ann, chat="async")
            self.assertEqual((await answer.aresult()).text, "One.")
        self.assertEqual(model.prompts[1].last, '["first"]')

    async def test_an_async_test_is_told_to_use_async_with(self):
        with self.assertRaisesMessage(SynchronousOnlyOperation, "async with"), ScriptedModel():
            pass


class InATransaction(Cases, TestCase):
    def test_the_test_may_wait_inside_its_own_atomic_block(self):
        with ScriptedModel("Hello."), transaction.atomic():
            self.assertEqual(ask(Clerk, "Hi").result().text, "Hello.")

    def beside_four_threads(self, theirs, mine):
        deadline = time.monotonic() + 1

        def repeat(work):
            shared.borrow()
            results = [work()]
            while time.monotonic() < deadline:
                results.append(work())
            return len(results)

        with SharedConnections() as shared, ThreadPoolExecutor(4) as pool:
            jobs = [pool.submit(repeat, theirs) for _ in range(4)]
            count = repeat(mine)
            for job in jobs:
                job.result()
        return count

    def test_threads_that_run_the_same_query_each_get_its_rows(self):
        def read():
            self.assertEqual(Group.objects.get(name="first").name, "first")

        self.beside_four_threads(read, read)
        with CaptureQueriesContext(connections["default"]):
            self.beside_four_threads(read, read)

    def test_a_thread_may_begin_a_transaction_while_the_test_inserts(self):
        count = self.beside_four_threads(
            transaction.atomic(lambda: None), lambda: Group.objects.create(name=Group.objects.count())
        )
        self.assertEqual(Group.objects.count(), count + 1)

    def test_a_cursor_can_be_read_in_every_way_and_used_again(self):
        Group.objects.bulk_create(Group(name=name) for name in "wxyz")
        with SharedConnections(), connection.cursor() as cursor:
            for rest in (list, lambda cursor: cursor.fetchall()):
                cursor.execute("SELECT name FROM auth_group ORDER BY name")
                rows = [cursor.fetchone(), *cursor.fetchmany(), *cursor.fetchmany(2), *rest(cursor)]
                self.assertEqual([name for (name,) in rows], ["first", *"wxyz"])
                self.assertEqual((cursor.fetchone(), cursor.description[0][0]), (None, "name"))


class WithoutATransaction(Cases, TransactionTestCase):
    pass
