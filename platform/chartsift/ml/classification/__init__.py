"""The default learner for choices, and the features it learns from.

An item is seen by its terms (`term_features`), topics (`projection`), meaning (`sentence_encoder`) and look
(`image_features`). Two linear models are blended (`ensemble`), and calibrated by cross-validation. Options' names and
examples give a start, and count for less as answers arrive. A rare option gets a wider margin, so that it is still
suggested. Past 4,000 answers, the models of shards are averaged, which keeps time linear and costs a little accuracy.
One encoder serves a whole project.
"""
