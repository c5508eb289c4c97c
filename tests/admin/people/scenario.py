"""Run by test_other_sites.py, in a process that has this package's settings."""

from zipfile import ZipFile

from django.core.files.base import ContentFile
from django.core.management import call_command

from chat_stream.generation import ask
from chat_stream.models import ApprovalRequest, Attachment, Chat, ModelCall
from tests.admin.people.models import Customer, Person, Ticket
from tests.support.provider import Call

ROOT = "/office/chat_stream"


def test_the_admin_and_privacy(runtime, provider, client, tmp_path):
    client.force_login(Person.objects.create(badge=1, is_superuser=True))
    customer = Customer.objects.create(badge=4711)
    script = provider.script([Call("pay_out", {"amount": 50})])
    ask("lab", script.marker, user=customer, chat="c", files=[ContentFile(b"Notes", "a.txt")]).result()

    for name in ("chat", "run", "approvalrequest", "modelcall"):
        for query in ("q=4711", f"user={customer.pk}"):
            [row] = client.get(f"{ROOT}/{name}/?{query}").context["cl"].result_list
        assert ">4711<" in client.get(f"{ROOT}/{name}/{row.pk}/change/", follow=True).text
        assert client.get(f"{ROOT}/{name}/?user=7").context["cl"].result_count == 0
    assert "'4711" in client.get(f"{ROOT}/modelcall/export/").text

    ticket = Ticket.objects.create(chat=Chat.objects.get())
    assert "Still open" in client.post(f"{ROOT}/chat/{ticket.chat_id}/delete/", {"post": "yes"}).text
    ticket.delete()

    call_command("chat_export", "4711", tmp_path / "export.zip")
    with ZipFile(tmp_path / "export.zip") as archive:
        assert script.marker in archive.read("chats/0001.txt").decode()

    customer.delete()
    assert not any(model.objects.exists() for model in (Chat, Attachment, ApprovalRequest))
    assert ModelCall.objects.get().user_id is None
