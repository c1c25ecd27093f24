"""HTML and its style sheets."""
