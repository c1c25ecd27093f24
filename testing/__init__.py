"""What the tests and the benchmarks share: servers, factories, fault injection and synthetic data."""
