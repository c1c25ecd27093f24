"""The default learner for choices, and the features it learns from."""
