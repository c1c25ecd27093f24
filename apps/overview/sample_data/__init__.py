"""A project of synthetic records, which go through the same pipeline as real ones."""

from chartsift.apps.overview.sample_data.project import install_demo

__all__ = ["install_demo"]
