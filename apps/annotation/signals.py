"""What this app tells the apps above it. Each is sent inside the transaction that made the change."""

from django.dispatch import Signal

subjects_added = Signal()  # project_id
answers_changed = Signal()  # project_id, subject_ids, question_ids: what a model may learn from has changed
form_changed = Signal()  # project_id
