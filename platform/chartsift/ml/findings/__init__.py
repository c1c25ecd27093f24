"""Whether a text affirms, denies or doubts what it mentions.

Answers teach a finding new terms (`finding_terms`) and a team's own rules (`mentions`). Its confidence is the share of
similar reports that it got right when they were held out. Before there are answers, that is a fixed guess.
"""
