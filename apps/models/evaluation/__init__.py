"""The `train` worker's jobs: evaluating and promoting versions, testing goals, and finding label errors."""
