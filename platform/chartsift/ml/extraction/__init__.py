"""Field extraction: finds candidate values in a text, and learns from answers to rank them.

Candidates (`mentions`) are ranked by nearby words, section, shape, page layout, the field's name and earlier answers
(`features`, `ranker`). A field stays empty when no likely value has support in the text (`evidence`). Highlighted spans
only decide between equal values. Examples are learned in batches, so a correction refits one batch.
"""
