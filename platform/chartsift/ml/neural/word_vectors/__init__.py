"""Word vectors: trained on a project's own text or read from a file, with Korean ones mapped onto English."""
