"""A pretrained encoder, fine-tuned on whole documents.

A text is split into overlapping windows, and the logits of all their tokens are pooled. Each token also has embeddings
for its case and for whether it starts a line. In training, words and lines of long texts are dropped at random.
"""
