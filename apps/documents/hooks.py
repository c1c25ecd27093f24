"""What an import asks of apps that this one may not import. Each app sets its hook in `AppConfig.ready`."""

from collections.abc import Callable

from chartsift.accounts.models import Member


class ImportHooks:
    goes_to_mail_room: Callable[[Member], bool]
    """Whether this member's scans go to the mail room by default."""
    label_questions: Callable[[int], dict[str, str]]
    """The names, by key, of the project's questions that a table's label columns may answer."""


import_hooks = ImportHooks()
