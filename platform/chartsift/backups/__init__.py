"""Backing up, restoring and verifying an installation."""
