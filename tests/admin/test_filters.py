from django.contrib.auth.models import User

from tests.admin.rows import add_call, staff_client


def test_the_user_filter_names_only_users_who_have_rows(db):
    client, user = staff_client("view_modelcall"), User.objects.create(username="quiet-one")
    address = f"/admin/chat_stream/modelcall/?user={user.pk}"

    assert "quiet-one" not in client.get(address).text
    add_call(user)
    assert "quiet-one" in client.get(address).text
