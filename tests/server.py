"""A real `chartsift up`, and a browser, for tests."""
