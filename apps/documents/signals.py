"""What this room tells the rooms above it. Each is sent inside the transaction that made the change.

All carry `project_id` and `document_ids`.
"""

from django.dispatch import Signal

documents_ready = Signal()  # every page has been read or has failed; sent once for each document
documents_reread = Signal()  # a ready document has newer readings
documents_superseded = Signal()
