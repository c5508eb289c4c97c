"""Signals. Each is sent after its commit, in a thread where the ORM may be used."""

from django.dispatch import Signal

run_finished = Signal()
"""A stored run has ended, in whatever way. Sent by `Run`, with `run`."""

approval_requested = Signal()
"""A tool call waits for a decision. Sent by `ApprovalRequest`, with `approval`."""

guest_logged_in = Signal()
"""A guest's chats now belong to a user. Sent by `Chat`, with `guest` (the old owner key) and `user`."""
