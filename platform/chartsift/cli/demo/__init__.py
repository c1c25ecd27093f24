"""A project of synthetic records, which go through the same pipeline as real ones."""

from chartsift.cli.demo.installing import install_demo

__all__ = ["install_demo"]
