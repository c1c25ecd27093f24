"""What the `learn` worker does. Every step is short, so that an answer never waits long."""
