"""The papers' small networks, which read words and need no pretrained model.

Their sizes, dropout and learning rates are ours. MedicAI's two max-pool the LSTM's states instead of taking the last,
so that the start of a long report counts as much as its end. A saved vocabulary includes unlabelled documents' words.
"""
