"""Active learning, classification, extraction and their evaluation. All of it runs without Django.

`registry` creates, saves and loads a learner by name, and `protocol` defines the interface.
tests/ml/test_invariants.py runs on every name. A learner's files and cache hold patients' words.
"""
