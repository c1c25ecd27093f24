"""Classifies a report as positive, negative or uncertain for a finding, from the assertions of its mentions.

It learns new terms (`terms`) and a team's own labelling rules (`mention_classifier`). Confidence is cross-validated
accuracy on similar reports, smoothed towards a fixed prior.
"""
