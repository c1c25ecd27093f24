"""What the `learn` worker does. Every step is short, so that an answer never waits long.

After an answer it refits and rescores the items that people hold, then the head of the queue. The rest of the pool
follows in slices, and work that has waited gets one before the next answer, so that busy annotators cannot starve it.
"""
