"""A PDF's own text and pages."""
