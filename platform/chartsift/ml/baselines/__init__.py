"""The classical methods of the scanned-records and MedicAI papers.

They differ from the papers in a few ways. The vocabulary, and the texts that PCA is fitted on, are capped. Stop words
are scikit-learn's, not NLTK's. Logistic regression uses liblinear or L-BFGS, not SAGA. Probabilities are calibrated.
A multi-label task gets one classifier for each label.
"""
