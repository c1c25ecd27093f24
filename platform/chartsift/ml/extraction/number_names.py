"""The other names by which a text refers to a number question, such as EF for "Ejection fraction"."""

from chartsift.ml.extraction.counts import role_asked
from chartsift.ml.extraction.name_features import Name, parse_names
from chartsift.ml.extraction.tokens import stem_of
from chartsift.ml.protocol import Task
from chartsift.text.labs.vocabulary import shipped_vocabulary, words_of

_ATTRIBUTES = "size diameter dimension greatest largest maximum level count concentration value estimated measured"
_LEFT_UNSAID = frozenset(map(stem_of, (*_ATTRIBUTES.split(), "measures")))
"""In "a 9 mm nodule", the unit says that it is the size."""
_SYNONYMS = {
    "age": ("aged", "years old", "yo"),
    "weight": ("wt", "weighs", "weighed"),
    "height": ("ht",),
    "temperature": ("temp",),
}


def names_of_number(task: Task) -> tuple[Name, ...]:
    """The question's own name comes first."""
    given, plain = parse_names((task.name, *task.terms)), " ".join(words_of(task.name))
    if not given or role_asked(given):
        return given
    lab = shipped_vocabulary().named(tuple(plain.split()))
    known = (lab.test.name, *lab.test.synonyms) if lab and not lab.is_ambiguous else _SYNONYMS.get(plain, ())
    names = [*given, *parse_names(known)]
    names += [tuple(word for word in name if word[0] not in _LEFT_UNSAID) for name in given]
    if len(given[0]) > 1 and given[0][-1][0] not in _LEFT_UNSAID and not any(digits for _, digits in given[0]):
        names.append((("".join(stem[0] for stem, _ in given[0]).upper(), ""),))
    return tuple(dict.fromkeys(filter(None, names)))
