"""A signed record of the revisions and suggestions that one screen showed. The client returns it with the answer.

With two tabs or prefetching, the server cannot otherwise know which response the annotator saw.
"""

from dataclasses import dataclass
from typing import Any, Self

from django.core.signing import BadSignature, Signer

from chartsift.accounts.models import Member
from chartsift.errors import UserError


@dataclass(frozen=True)
class ScreenSnapshot:
    """Both are keyed by question id."""

    revisions: dict[str, int]
    suggestions: dict[str, Any]

    def sign(self, member: Member, assignment_id: int) -> str:
        return _signer(member, assignment_id).sign_object([self.revisions, self.suggestions])

    @classmethod
    def unsign(cls, member: Member, assignment_id: int, signed: str) -> Self:
        try:
            return cls(*_signer(member, assignment_id).unsign_object(signed))
        except BadSignature:
            raise UserError("Send `shown` as it came with this item.", field="shown") from None


def _signer(member: Member, assignment_id: int) -> Signer:
    # Use the project's key, so that rotating SECRET_KEY does not invalidate open screens.
    return Signer(key=member.project.keyed_hash("screen", str(assignment_id)).hex(), salt="screen", fallback_keys=[])
