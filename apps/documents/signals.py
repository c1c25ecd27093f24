"""What this app tells the apps above it. Each is sent inside the transaction that made the change.

All carry `project_id` and `document_ids`.
"""

from django.dispatch import Signal

documents_ready = Signal()  # every page has been read or has failed; sent once for each document
documents_reread = Signal()  # a ready document has newer readings
documents_superseded = Signal()  # with `is_regrouped` if they were split or joined
documents_changed = Signal()  # a document that was there has gained a patient, a date, a title or metadata
labels_arrived = Signal()  # they have `LabelledRow`s

mail_arrived = Signal()  # scans for the mail room, which may not have been read yet

# Carries only `member`. A receiver returns whether their scans go to the mail room unless they say otherwise.
mail_expected = Signal()

# Carries only `project_id`. A receiver returns the questions that a table's labels may answer, as names by key.
questions_wanted = Signal()

# Carries `project_id` and `patient_ids`: documents have moved to or from these patients.
patients_changed = Signal()

# Carries `project_id` and `patient_ids`: they have another name or birth date. The sender holds the filing lock.
patients_described = Signal()

# Carries only `project_id`: the same text now has other sections, or its dates another order.
reading_changed = Signal()
