"""The default classifier, and its features.

The features are hashed terms and their assertions (`term_features`), topics (`feature_space`), text embeddings
(`sentence_encoder`) and page image embeddings (`image_features`). Two linear SVMs (`svm`) are combined and calibrated
by cross-validation. Options' names and examples act as a prior that fades as labels arrive. One encoder serves a whole
project.
"""
