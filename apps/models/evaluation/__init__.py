"""What the `train` worker does: judging versions, testing goals, and whatever else takes long."""
