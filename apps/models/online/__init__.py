"""Online learning: the `learn` worker's jobs. Every step is short, so that an answer never waits long.

After an answer it refits, and rescores the items that people hold and then the head of the queue. The rest of the pool
follows in slices. Overdue background work gets one slice before the next answer, so that it is never starved.
"""
