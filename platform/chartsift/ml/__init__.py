"""Active learning, classification, extraction and their evaluation. All of it runs without Django.

`registry` makes, saves and loads a learner by name, and `protocol` says what each is given and gives back.
tests/ml/test_invariants.py runs on every name. A learner's files and cache hold patients' words.
"""
