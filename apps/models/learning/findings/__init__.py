"""Whether a text affirms, denies or doubts what it mentions."""
