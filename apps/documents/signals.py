"""Signals to the other apps, sent inside the transaction that made the change.

Return values are ignored, and a receiver must not rely on another app's receiver having run.
"""

from django.dispatch import Signal

# Arguments: project_id, document_ids.
documents_ready = Signal()  # every page has been read or has failed; sent once for each document
documents_reread = Signal()  # a ready document has newer readings
documents_superseded = Signal()  # with `is_regrouped` if they were split or joined
documents_changed = Signal()  # an existing document has a new patient, date, title or metadata
labels_arrived = Signal()  # they have `LabelledRow`s
mail_arrived = Signal()  # scans for the mail room, which may not have been read yet

# Arguments: project_id, patient_ids.
patients_changed = Signal()  # documents have moved to or from them
patients_described = Signal()  # their name or birth date has changed; sent under the project's filing lock

# Argument: project_id.
reading_changed = Signal()  # the section headings or the date order have changed
