from django.dispatch import Signal

member_changed = Signal()
"""Sent with `member`, in the transaction that changes their roles or removes them."""

project_created = Signal()
"""Sent with its first `member`, in the transaction that creates it."""
