"""Knows the place of whoever pays on a form, before the form's labels have been learned."""

from itertools import pairwise

from chartsift.apps.mailroom.sorting.captions import Caption, captions_of
from chartsift.apps.mailroom.sorting.identity import name_parts
from chartsift.apps.mailroom.sorting.labels import NAME_KINDS, read_form
from chartsift.apps.mailroom.sorting.weighing import Case, Pages

_LONGEST_NAME = 4  # words


def may_be_payer(case: Case, pages: Pages) -> bool:
    """Whether they fit by a name with an unknown label, or the birth date after it, and someone is named before."""
    if case.has_number or not case.name.place:
        return False
    page, start, _ = case.name.place
    general, own = read_form(pages.texts[page]), set(name_parts(case.person.name))
    form, captions = general.relabelled(pages.taught[page]), captions_of(general)

    def parts(caption: Caption) -> set[str]:
        return set(name_parts(form.text[caption.value_start : caption.value_end][:80]))

    def names_another(caption: Caption) -> bool:
        kind, others = form.kind_of(caption.value_start), parts(caption) - own
        is_name = len(parts(caption)) <= _LONGEST_NAME and any(map(pages.register.is_name, others))
        return bool(others) if kind in NAME_KINDS else is_name and kind != "staff"

    born_at = case.birth.place[1] if case.birth.place and case.birth.place[0] == page else None
    before, birth = next((pair for pair in pairwise(captions) if pair[1].value_start == born_at), (None, None))
    if form.kind_of(start):
        # A parent may have the child's very name.
        is_named_again = before and before.value_start > start and len(parts(before) & own) > 1
        return bool(before and is_named_again and not form.kind_of(before.value_start))
    if not any(caption.value_start == start for caption in captions):
        return False
    is_second_birth = birth and birth.is_repeat and birth.start > start
    return bool(is_second_birth) or any(names_another(one) for one in captions if one.value_start < start)
