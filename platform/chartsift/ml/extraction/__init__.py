"""Fields that fill themselves in: find typed mentions, and learn which of them people accept.

Every place that could hold the value is a candidate (`mentions`). They are ranked by nearby words, the section, the
value's shape, the label printed beside or above it, the field's name and earlier answers (`features`, `ranker`). A
field stays empty when "not stated" is likelier than any value, or none is likely enough. Spans only settle which of
several equal values was meant. Answers are learned in batches, so that a correction refits only its own.
"""
