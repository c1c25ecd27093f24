from django.dispatch import Signal

worker_idle = Signal()
"""Sent every few seconds in a worker that has no job, so that it can free cached resources."""
