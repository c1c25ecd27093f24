"""Patient matching: probabilistic record linkage between a document and the project's patients."""
