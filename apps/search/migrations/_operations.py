from django.db.migrations.operations.base import Operation
from django.db.migrations.state import ModelState


class CopyModelState(Operation):
    """Declares one of the search app's models in the migrating app. Its table and triggers are moved separately."""

    def __init__(self, name, new_name=None):
        self.name, self.new_name = name, new_name or name

    def state_forwards(self, app_label, state):
        old = state.models["search", self.name.lower()].clone()
        fields = {name: field.clone() for name, field in old.fields.items()}
        for field in fields.values():
            if field.remote_field:  # A model that it refers to has moved with it.
                field.remote_field.model = field.remote_field.model.replace("search.", f"{app_label}.")
        old.options.pop("triggers", None)
        state.add_model(ModelState(app_label, self.new_name, fields, old.options))
