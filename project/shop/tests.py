"""The shop's own tests, written as any site would write them. They need no network and no API key."""

from tempfile import TemporaryDirectory

from django.contrib.auth import get_user_model
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import TestCase

from chat_stream.testing import Call, ChatClient, Hold, ScriptedModel
from project.shop.assistants import ROUTE, Support
from project.shop.models import Order, Refund


class SupportTests(TestCase):
    def setUp(self):
        self.ann = get_user_model().objects.create_user("ann")
        self.chat = ChatClient(Support, self.ann)

    def test_the_model_reads_the_order_from_the_database(self):
        Order.objects.of(f"user:{self.ann.pk}").filter(number=2).update(status="lost")
        with ScriptedModel(Call(Support.lookup_order, order_id=2), "It is lost.") as model:
            reply = self.chat.send("Where is order 2?")
        self.assertEqual(reply.text, "It is lost.")
        self.assertIn("tea shop", model.prompts[0].instructions)
        self.assertIn('"status":"lost"', model.prompts[1].last)

    def test_an_unknown_order_is_an_error_that_the_model_can_read(self):
        with ScriptedModel(Call(Support.lookup_order, order_id=9), "I cannot find it.") as model:
            self.chat.send("Where is order 9?")
        self.assertEqual(model.prompts[1].last, "Error: There is no order 9.")

    def test_a_refund_waits_for_approval_and_is_made_once(self):
        with ScriptedModel(Call(Support.refund_order, order_id=1), "Done."):
            [call] = self.chat.send("Refund order 1").tools
            self.assertEqual(call.prompt, "Refund order 1 in full?")
            self.assertEqual(Refund.objects.count(), 0)
            self.chat.approve(call)
            self.chat.approve(call)
        self.assertEqual(Refund.objects.get().amount, 48)

    def test_a_denied_refund_is_not_made(self):
        with ScriptedModel(Call(Support.refund_order, order_id=1), "All right.") as model:
            self.chat.send("Refund order 1")
            self.chat.deny(reason="Wrong order")
        self.assertIn("Wrong order", model.prompts[1].last)
        self.assertEqual(Refund.objects.count(), 0)

    def test_tracking_shows_progress(self):
        with ScriptedModel(Call(Support.track_parcel, order_id=2), "Nearly there."):
            reply = self.chat.send("Track order 2")
        progress = [chunk["output"]["location"] for chunk in reply.chunks if chunk.get("preliminary")]
        self.assertEqual(progress, ROUTE)

    def test_the_returns_policy_is_cited(self):
        with ScriptedModel(Call(Support.returns_policy), "Within 30 days."):
            reply = self.chat.send("Can I return it?")
        self.assertEqual([source["title"] for source in reply.parts("source-url")], ["Returns policy"])

    def test_an_attached_receipt_reaches_the_model(self):
        receipt = SimpleUploadedFile("receipt.txt", b"Teapot, 48.00")
        with (
            self.settings(MEDIA_ROOT=self.enterContext(TemporaryDirectory())),
            ScriptedModel("Yes.") as model,
        ):
            self.chat.send("Is this right?", files=[receipt])
        self.assertIn("Teapot, 48.00", model.prompts[0])

    def test_an_answer_survives_a_reload(self):
        hold = Hold()
        with ScriptedModel(["Steep it", hold, " for three minutes."]):
            self.assertEqual(self.chat.send("How long?").text, "Steep it")
            self.chat.disconnect()
            hold.release()
            self.assertEqual(self.chat.resume().text, "Steep it for three minutes.")

    def test_a_guest_keeps_their_refund_after_signing_in(self):
        guest = ChatClient(Support)
        with ScriptedModel(Call(Support.refund_order, order_id=3), "Done."):
            guest.send("Refund order 3")
            guest.approve()
        guest.http.force_login(self.ann)
        self.assertEqual(Refund.objects.get().order.owner, f"user:{self.ann.pk}")
