"""The classical methods of the scanned-records and MedicAI papers. Importing this loads no learning library.

They differ from the papers in a few ways. The vocabulary, and the texts that PCA is fitted on, are capped. Stop words
are scikit-learn's, not NLTK's. Logistic regression uses liblinear or L-BFGS, not SAGA. Probabilities are calibrated.
Many labels get one classifier each.
"""

from collections.abc import Callable
from functools import partial

from chartsift.ml.baselines.spec import METHODS, BaselineSpec
from chartsift.ml.protocol import Learner, Task

LEARNERS = tuple(METHODS)


def parse(name: str) -> Callable[[Task], Learner]:
    """What builds the learner of this name."""
    recipe = BaselineSpec.parse(name)
    from chartsift.ml.baselines.learner import BaselineLearner

    return partial(BaselineLearner, name=str(recipe))
