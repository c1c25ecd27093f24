"""Dense features of what a number or an option means in its statement, and among the text's other values."""

from functools import lru_cache

import numpy as np

from chartsift.ml.extraction.counts import DENOMINATOR, NUMERATOR, counts_of, fraction_roles, role_asked
from chartsift.ml.extraction.in_situ import about_disease_in_situ
from chartsift.ml.extraction.mentions import MentionTable
from chartsift.ml.extraction.name_features import Name, find_names, named_tokens
from chartsift.ml.extraction.numbers import NEGATIONS, ends_of_measurements, in_date, units_of
from chartsift.ml.extraction.priors import DENSE_COLUMN, NAME_COLUMNS, PRIOR_MEAN
from chartsift.ml.extraction.statements import statements_of
from chartsift.ml.extraction.subjects import of_the_other_side, side_in
from chartsift.ml.extraction.tokens import (
    Array,
    TokenisedText,
    cached_per_text,
    hash_of,
    is_among,
    stem_of,
    take_or_zero,
)
from chartsift.ml.protocol import Task
from chartsift.text.quantities import Quantity

_ADDEND_REACH, _ADDENDUM_REACH = 6, 50
_STATED = [
    DENSE_COLUMN[way] for way in ("option", "lone code", "numeral", "result of the name", "result near the name")
]
_QUALIFIER_REACH, _UNIT_REACH = 5, 20
_QUALIFIERS = ["target", "goal", "ideal", "desired", "expected", "predicted", "free", "loss", "lost", "gain", "gained"]
_QUALIFIERS += ["clearance", "ratio", "density", "velocity"]
_IN_THE_UNIT = [DENSE_COLUMN[way] for way in ("number", "spelled number", "misread number", "either notation")]
_IN_SITU_STEMS = {stem_of(word) for word in ("situ", "DCIS", "LCIS", "intraductal")}
_AFTER_AN_ASIDE_IF = ("applicable", "known", "any", "available", "present", "so", "yes")
_DISTANCE_STEMS = {stem_of(word) for word in ("distance", "margin", "clearance", "depth")}
_HISTORY_STEMS = {stem_of(word) for word in ("family", "history", "mother", "father", "relative", "prior", "previous")}


def number_features(
    words: TokenisedText, mentions: MentionTable, task: Task, names: tuple[Name, ...], amounts: Array, repeated: Array
) -> dict[str, Array]:
    first, last = words.covering(mentions.start, mentions.end)
    asks_distance = any(stem in _DISTANCE_STEMS for name in names for stem, _ in name)
    found = (_unit_features if task.unit else _count_features)(words, mentions, names, first)
    # Small whole numbers are all over any text, so only a count repeats a count.
    is_small, is_counted = is_among(amounts, range(1, 10)), found.get("counts what is named", np.zeros(len(first))) > 0
    recounted = np.bincount(mentions.value, is_counted)[mentions.value].clip(1)
    repeated = np.where(is_counted & is_small, np.log(recounted), repeated)
    return {
        **_rank_among_alike(amounts),
        **_arithmetic(amounts, mentions),
        **found,
        "in a date": in_date(words)[first],
        "another measure": _after_a_qualifier(words, names)[first],
        "repeated": repeated,
        "small and repeated": repeated * (is_small & ~is_counted),
        "distance": _is_distance(words, first, last) & (not asks_distance),
        "measurement": is_among(mentions.end, ends_of_measurements(words)),
    }


def statement_features(
    words: TokenisedText, mentions: MentionTable, names: tuple[Name, ...], first: Array
) -> dict[str, Array]:
    """Whether a mention is the patient's result now, and not a rule such as "negative if under 1%"."""
    is_conditional, is_added, is_earlier, is_current = _statement_flags(words)[:, first]
    asks_history = any(stem in _HISTORY_STEMS for name in names for stem, _ in name)
    return {
        "conditional": is_conditional,
        "in the past": is_earlier & (not asks_history),
        "said to be current": is_current,
        "in an addendum": is_among(mentions.match_type, _STATED) & is_added,
    }


@cached_per_text
def _statement_flags(words: TokenisedText) -> Array:
    """Whether each token is in a rule, in an addendum, said to be earlier, and said to be current."""
    statement, places = statements_of(words).number, np.arange(len(words.tokens))
    is_aside = take_or_zero(words.is_one_of(_AFTER_AN_ASIDE_IF), places + 1)
    is_aside |= take_or_zero(words.is_one_of("("), places - 1)
    is_rule = words.is_one_of(("if", "unless", "defined")) & ~is_aside
    before = words.around(places, places, 2, 0)[0]
    added = np.cumsum(words.is_one_of(("addendum",)) & words.opens_line[:-1])
    flags = [
        is_among(statement, statement[is_rule]),
        (words.section == hash_of("addendum")) | (added > take_or_zero(added, places - _ADDENDUM_REACH)),
        take_or_zero(words.is_one_of(("previously", "prior", "formerly")), before).any(1),
        take_or_zero(words.is_one_of(("now", "currently", "today")), before).any(1),
    ]
    return np.array(flags)


def option_features(
    words: TokenisedText, mentions: MentionTable, task: Task, first: Array, last: Array
) -> dict[str, Array]:
    """Of several grades the highest may count, and of two sides the one that is not followed by "no tumour"."""
    places = {option.key: place for place, option in enumerate(task.options)}
    place = np.array([places.get(key, -1) for key in mentions.keys], np.int64)[mentions.value]
    stated = is_among(mentions.match_type, [DENSE_COLUMN[way] for way in ("option", "numeral", "result of the name")])
    negations = np.append(0, np.cumsum(words.is_one_of(NEGATIONS)))
    return {
        "highest option": stated
        & _is_numbered(task)
        & (place == place[stated].max(initial=-1))
        & (place > place[stated].min(initial=0xFFFF)),
        "starts a range": take_or_zero(words.is_one_of(("-", "–", "to")), last + 1)
        & is_among(last + 2, first[stated])
        & _is_numbered(task),
        "negation follows": negations.take(last + 16, mode="clip") > negations[last + 1],
    }


def mark_other_subjects(
    words: TokenisedText, mentions: MentionTable, task: Task, names: tuple[Name, ...], dense: Array
) -> None:
    """Fill in the features of the mentions that are about a relative, the other side, or disease in situ."""
    first = words.covering(mentions.start, mentions.end)[0]
    is_named = dense[:, NAME_COLUMNS] @ PRIOR_MEAN[NAME_COLUMNS] + dense[:, DENSE_COLUMN["counts what is named"]] >= 1
    is_stated = is_among(mentions.match_type, _STATED) if task.kind == "choice" else is_named
    stems = {stem for name in names for stem, _ in name}
    for row in () if stems & _HISTORY_STEMS else np.flatnonzero(is_stated):
        assertion = words.assertions.assertion_at((int(mentions.start[row]), int(mentions.end[row])))
        dense[row, DENSE_COLUMN["about a relative"]] = assertion.relative
        if assertion.past and task.kind == "choice":
            dense[row, DENSE_COLUMN["in the past"]] = 1
    is_other = of_the_other_side(words)[first]
    if (is_stated & ~is_other).any() and not side_in(task.name):
        dense[:, DENSE_COLUMN["of the other side"]] = is_other
    if not stems & _IN_SITU_STEMS and (is_stated.any() or task.unit):
        # Its side and its stage are the patient's all the same, and so is a result unless the text has another.
        is_result = is_among(mentions.match_type, _STATED[-2:])
        is_graded = bool(task.unit) or (_is_numbered(task) and "grade" in stems)
        dense[:, DENSE_COLUMN["about disease in situ"]] = about_disease_in_situ(words)[first] * (
            is_graded + is_result / 3
        )


def _is_numbered(task: Task) -> bool:
    return 2 * sum(any(map(str.isdigit, option.name)) for option in task.options) > len(task.options)


def _after_a_qualifier(words: TokenisedText, names: tuple[Name, ...]) -> Array:
    """For each token, whether it closely follows a word like "target", which makes a number another measure."""
    is_qualifier = words.is_one_of(_QUALIFIERS) & ~named_tokens(words, names)
    statement, follows = statements_of(words).number, np.zeros(len(words.tokens), bool)
    for at in np.flatnonzero(is_qualifier).tolist():
        near = slice(at + 1, at + 1 + _QUALIFIER_REACH)
        is_value = words.is_number[near] & ~named_tokens(words, names)[near]
        follows[near] |= (np.cumsum(is_value) - is_value == 0) & (statement[near] == statement[at])
    return follows


def _unit_features(
    words: TokenisedText, mentions: MentionTable, names: tuple[Name, ...], first: Array
) -> dict[str, Array]:
    """For each place where the field is named, the nearest number of that statement that is in the field's unit."""
    statement, is_nearest = statements_of(words).number, np.zeros(len(mentions), bool)
    last = words.covering(mentions.start, mentions.end)[1]
    fits = is_among(mentions.match_type, _IN_THE_UNIT) & ~_is_distance(words, first, last)
    for start, end in find_names(words, names):
        gaps = np.where(fits & (statement[first] == statement[start]), np.maximum(first - end, start - last), np.inf)
        if gaps.min(initial=np.inf) <= _UNIT_REACH:
            is_nearest[gaps == gaps.min()] = True
    return {"has the unit, near the name": is_nearest}


def _count_features(
    words: TokenisedText, mentions: MentionTable, names: tuple[Name, ...], first: Array
) -> dict[str, Array]:
    counts = counts_of(words, names)
    counted = np.zeros(len(words.tokens), bool)
    for count in counts:
        counted[count.first : count.last + 1] = True
    is_total = is_among(mentions.match_type, [DENSE_COLUMN["sum"], DENSE_COLUMN["other sum"]])
    totals = set(zip(mentions.end[is_total].tolist(), mentions.value[is_total].tolist(), strict=True))
    is_its_total = np.array(
        [pair in totals for pair in zip(mentions.end.tolist(), mentions.value.tolist(), strict=True)], bool
    )
    part = np.array([midpoint_of(key) for key in mentions.keys])[mentions.value]
    is_part = (counted[first] & (fraction_roles(words)[first] == NUMERATOR)) | (
        mentions.match_type == DENSE_COLUMN["negation"]
    )
    role = np.where(counted[first], np.where(fraction_roles(words)[first] == NUMERATOR, NUMERATOR, DENOMINATOR), 0)
    asked, in_fraction = role_asked(names), fraction_roles(words)[first]
    is_wrong_side = (in_fraction != 0) & (in_fraction != asked)
    is_negation, is_counted = mentions.match_type == DENSE_COLUMN["negation"], counted[first]
    if asked == NUMERATOR:
        # "Six nodes, no tumour seen" counts the whole.
        statement = statements_of(words).number
        is_negated = is_among(statement, statement[words.is_one_of((*NEGATIONS, "benign", "reactive"))])[first]
        is_counted = is_counted | (is_negation & is_among(statement, statement[counted])[first])
        is_wrong_side |= (role == DENOMINATOR) & (is_negated | is_total)
    is_wrong_side |= is_among(mentions.end, ends_of_measurements(words))
    if asked == DENOMINATOR:
        is_wrong_side |= is_negation
    start, end = statements_of(words).label[first].T
    totals_before, named_before = (
        np.append(0, np.cumsum(f)) for f in (words.is_one_of(["total"]), named_tokens(words, names))
    )
    is_named_unit = take_or_zero(named_tokens(words, names) & units_of(words), first[:, None] + [1, 2]).any(1)
    return {
        "has the unit, near the name": is_named_unit,  # 67 years old
        "called the total": (totals_before[end] > totals_before[start])
        & (named_before[end] - named_before[start] >= len(names[0] if names else ()))
        & bool(asked),
        "wrong side of a fraction": is_wrong_side & bool(asked),
        "counts what is named": is_counted * (1 + is_negation),
        "numerator": (role if counts else fraction_roles(words)[first]) == NUMERATOR,
        "denominator": (role if counts else fraction_roles(words)[first]) == DENOMINATOR,
        "below another count": is_part & (part < max((count.part.value for count in counts if count.part), default=0)),
        "part of a sum": is_among(mentions.end, mentions.end[mentions.match_type == DENSE_COLUMN["sum"]])
        & ~is_its_total,
    }


def _is_distance(words: TokenisedText, first: Array, last: Array) -> Array:
    """As in "2 mm from the edge"."""
    return (
        take_or_zero(words.is_one_of(("from", "away")), last + 2)
        & ~take_or_zero(words.is_number, last + 3)
        & ~take_or_zero(words.is_one_of(("to",)), first - 1)
    )


def _arithmetic(amounts: Array, mentions: MentionTable) -> dict[str, Array]:
    """Whether a number is the sum of two near it, or one of such a pair. Small whole numbers add up by chance."""
    rows = np.flatnonzero((mentions.match_type == DENSE_COLUMN["number"]) & (amounts > 0))
    cents = (amounts[rows] * 100).round()
    near = take_or_zero(
        cents, np.arange(len(rows))[:, None] + [*range(-_ADDEND_REACH, 0), *range(1, _ADDEND_REACH + 1)]
    )
    one, other = (near[:, side] for side in np.triu_indices(near.shape[1], 1))
    is_telling = (np.minimum(one, other) > 0) & (
        (one % 100 != 0) | (other % 100 != 0) | (np.maximum(one, other) >= 2000)
    )
    return {
        name: is_among(amounts, amounts[rows[((result == cents[:, None]) & is_telling).any(1)]])
        for name, result in (("sum of two others", one + other), ("one of two addends", abs(one - other)))
    }


@lru_cache(maxsize=100_000)
def midpoint_of(key: str) -> float:
    return float(Quantity.load(key).midpoint)


def _rank_among_alike(amounts: Array) -> dict[str, Array]:
    whole = amounts == amounts.round()
    rank = np.zeros(len(amounts))
    for alike in (whole, ~whole):
        distinct, order = np.unique(amounts[alike], return_inverse=True)
        rank[alike] = (order + 1) / max(1, len(distinct))
    return {"largest": rank == 1, "size rank": rank - 0.5}
