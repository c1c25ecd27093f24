"""Fields that fill themselves in: find typed mentions, and learn which of them people accept."""
