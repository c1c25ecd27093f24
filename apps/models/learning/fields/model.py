"""All that a field has learned, and the candidates that it sees in a document."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from chartsift.apps.models.learning.fields.calibration import Calibration
from chartsift.apps.models.learning.fields.cues import Rows
from chartsift.apps.models.learning.fields.field import Field
from chartsift.apps.models.learning.fields.implied import VIEWS, Gist, Likeness, targets_of
from chartsift.apps.models.learning.fields.ranker import Ranker
from chartsift.apps.models.learning.fields.traits import TRAIT
from chartsift.apps.models.learning.fields.vocabulary import Vocabulary
from chartsift.apps.models.learning.fields.words import Array

NOT_STATED, SOMETHING_ELSE = "\0not stated", "\0something else"
_MOST_IMPLIED = 40
_COMMON_SHARE = 0.1
_VIEW_COLUMNS = [TRAIT[view] for view in VIEWS]


@dataclass(frozen=True, eq=False)
class Slate:
    """A document's candidates: its mentions, then the answers that need none. `value` counts into `keys`."""

    keys: list[str]
    value: Array
    rows: Rows


class Model:
    def __init__(self, field: Field) -> None:
        self.field = field
        self.ranker = Ranker()
        self.vocabulary = Vocabulary()
        self.answered = 0
        self.unstated = 0
        self.unmentioned: Counter[str] = Counter()
        """How often each value was accepted for a document that does not hold it."""
        self.common: list[str] = []
        """The answers that may be implied."""
        self.likeness = Likeness([], targets_of([], []))
        self.of_value = Calibration()
        self.of_answer = Calibration()

    def compare_with(self, gists: Sequence[Gist], answers: Sequence[Collection[str]]) -> None:
        task, accepted = self.field.task, self.vocabulary.accepted
        if task.kind == "choice":
            common = sorted(self.field.seeded, key=lambda key: -accepted[key])
        else:
            least = max(3, _COMMON_SHARE * self.answered)
            common = [key for key, count in accepted.items() if count >= least]
            if task.kind != "number":
                common = [key for key in common if self.unmentioned[key] >= least / 2]
        self.common = common[:_MOST_IMPLIED] + [NOT_STATED] * (not task.many)
        if not common and not self.unstated:
            gists = answers = []
        self.likeness = Likeness(gists, targets_of([answer or {NOT_STATED} for answer in answers], self.common))

    def slate(
        self,
        keys: dict[str, int],
        value: Array,
        rows: Rows,
        likeness: Array,
        answer: Collection[str] | None = None,
        passed_over: Collection[str] = (),
    ) -> Slate:
        """Add what earlier answers say of each value. A document that was learned from must give its own `answer`,
        which is left out of that."""
        task, vocabulary = self.field.task, self.vocabulary
        own = () if answer is None else answer or (NOT_STATED,)
        keys = dict(keys)
        unmentioned = [*self.common, *[SOMETHING_ELSE] * (not task.many)]
        extra = np.array([keys.setdefault(key, len(keys)) for key in unmentioned], np.int64)
        common = extra[: len(self.common)]
        by_value = np.zeros((len(keys), len(TRAIT)), np.float32)
        if self.field.takes_phrases and self.field.settings.adaptive:
            for key in keys.keys() & vocabulary.accepted.keys():
                count = vocabulary.accepted[key] - (key in own)
                by_value[keys[key], TRAIT["accepted before"]] = count / (count + 0.5) * 1.5
            for key in keys.keys() & vocabulary.passed_over.keys():
                if (count := vocabulary.accepted[key] - (key in own)) or key.startswith(" "):
                    passes = vocabulary.passed_over[key] - (key in passed_over)
                    by_value[keys[key], TRAIT["passed over before"]] = np.log1p(passes / max(count, 0.5))
        counts = [
            (self.unstated if key == NOT_STATED else vocabulary.accepted[key]) - (key in own) for key in self.common
        ]
        usual = np.log((np.array(counts) + 0.3) / (self.answered - (answer is not None) + 1))
        by_value[common[:, None], _VIEW_COLUMNS] = likeness
        if task.kind == "choice":
            by_value[:, TRAIT["usual"]] = np.log(0.3 / (self.answered + 1)) + 1
            by_value[common, TRAIT["usual"]] = usual + 1

        traits = np.zeros((len(extra), len(TRAIT)), np.float32)
        implied = TRAIT["implied" if task.kind == "choice" else "common value"]
        ways = {NOT_STATED: TRAIT["not stated"], SOMETHING_ELSE: TRAIT["something else"]}
        traits[np.arange(len(extra)), [ways.get(key, implied) for key in unmentioned]] = 1
        traits[: len(common), TRAIT["usual when implied"]] = usual
        value = np.concatenate([value, extra])
        blank = np.zeros((len(extra), rows.slots.shape[1]), np.int32)
        traits = np.concatenate([rows.traits, traits]) + by_value[value]
        return Slate(
            list(keys),
            value,
            Rows(traits, np.concatenate([rows.slots, blank]), np.concatenate([rows.strengths, blank.view(np.float32)])),
        )

    @staticmethod
    def without_answers(rows: Rows) -> Rows:
        """Undo what `slate` added, which goes stale with the next answer."""
        rows.traits[:, TRAIT["accepted before"] :] = 0
        return rows
