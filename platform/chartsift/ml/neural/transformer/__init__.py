"""A pretrained encoder, fine-tuned on whole documents.

A text is cut into overlapping windows, and one answer is drawn from the tokens of all of them. Each token also carries
its case, and whether it starts a line. In training, a long text loses words and lines at random, so that it is not
learned by heart.
"""
