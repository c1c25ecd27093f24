"""What one screen showed of an item. It travels with the item, sealed, and comes back with the answer.

The server cannot know which of its replies a person is looking at: they may have two tabs, or fetch ahead.
"""

from dataclasses import dataclass
from typing import Any, Self

from django.core.signing import BadSignature, Signer

from chartsift.accounts.models import Member
from chartsift.errors import UserError


@dataclass(frozen=True)
class ScreenSnapshot:
    """Both go by the question's id."""

    revisions: dict[str, int]
    suggestions: dict[str, Any]

    def sign(self, member: Member, assignment_id: int) -> str:
        return _signer(member, assignment_id).sign_object([self.revisions, self.suggestions])

    @classmethod
    def unsign(cls, member: Member, assignment_id: int, sealed: str) -> Self:
        try:
            return cls(*_signer(member, assignment_id).unsign_object(sealed))
        except BadSignature:
            problem = "Send `shown` as it came with this item."
            raise UserError(problem, fields={"shown": problem}) from None


def _signer(member: Member, assignment_id: int) -> Signer:
    # With the project's key, so that a new secret key costs nobody the answer on their screen.
    return Signer(key=member.project.keyed_hash("screen", str(assignment_id)).hex(), salt="screen", fallback_keys=[])
