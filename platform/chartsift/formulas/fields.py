"""A form's questions and values, as formulas see them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from chartsift.errors import UserError
from chartsift.text.field_values import comparison_key


@dataclass(frozen=True)
class FieldOption:
    path: tuple[str, ...]
    """The keys from the root of the option tree down to it."""
    name: str
    position: int
    """In depth-first order."""
    aliases: tuple[str, ...] = ()
    """The keys and names of the options that were merged into it."""
    is_retired: bool = False

    @property
    def key(self) -> str:
        return self.path[-1]


@dataclass(frozen=True)
class Field:
    key: str
    name: str
    kind: str
    level: str = "document"
    unit: str = ""
    many: bool = False
    group: str = ""
    options: tuple[FieldOption, ...] = ()
    is_ordered: bool = False
    formula: str = ""
    is_asked: bool = True
    minimum: str = ""
    maximum: str = ""
    at_most: str = ""
    """A field's key."""
    depends_on: str = ""
    """A field's key. This one applies only if that has one of `depends_on_options`, or an option under them."""
    depends_on_options: tuple[str, ...] = ()
    default: str = ""
    """Its value where it does not apply."""
    unavailable: str = ""
    """Why no formula may read it, such as "is retired"."""

    @cached_property
    def option_by_key(self) -> dict[str, FieldOption]:
        return {option.key: option for option in self.options}

    def find_options(self, typed: str) -> list[FieldOption]:
        """The option with this key, or else those with this spelling. Retired ones count only if no other fits."""
        found = (
            [self.option_by_key[typed]] if typed in self.option_by_key else self._spellings.get(comparison_key(typed))
        )
        return [option for option in found or () if not option.is_retired] or found or []

    @cached_property
    def _spellings(self) -> dict[str, list[FieldOption]]:
        spellings: dict[str, list[FieldOption]] = {}
        for option in self.options:
            for spelling in set(map(comparison_key, (option.key, option.name, *option.aliases))):
                spellings.setdefault(spelling, []).append(option)
        return spellings


@dataclass(frozen=True)
class FieldValue:
    text: str
    """An option's key, or a field's canonical value."""
    row: int = 0
    code: str = ""
    confidence: float | None = None
    """None unless it is a model's, or rests on a model's."""
    evidence: tuple[Hashable, ...] = ()
    is_uncertain: bool = False
    subject: str = ""
    """Which side or specimen it is for, where the text has several."""
    is_doubtful: bool = False
    """OCR may have misread it, or a value that it rests on."""


FormValues = Mapping[str, Sequence[FieldValue]]
"""By the field's key."""


class FieldError(UserError):
    """An attribute of a question is wrong."""

    def __init__(self, field: Field, attribute: str, problem: str) -> None:
        super().__init__(f"{field.name}: {problem}", fields={attribute: problem})


def find_fields(fields: Iterable[Field], typed: str) -> list[Field]:
    """The field with this key, or else those with this name. Available ones come before the others."""
    wanted, fields = comparison_key(typed), list(fields)
    found = [field for field in fields if field.key.casefold() == typed.casefold()]
    found = found or [field for field in fields if comparison_key(field.name) == wanted]
    return [field for field in found if not field.unavailable] or found
