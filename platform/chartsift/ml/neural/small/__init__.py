"""The papers' small networks, which read words and need no pretrained model.

Their sizes, dropout and learning rates are ours. MedicAI's two score each cell's highest state rather than its last, so
that the start of a long report counts as much as its end. A saved network lists the words of unlabelled documents too.
"""

from chartsift.ml.neural.small.architectures import BilstmAttention, Cnn, CnnLstm, Lstm

__all__ = ["BilstmAttention", "Cnn", "CnnLstm", "Lstm"]
