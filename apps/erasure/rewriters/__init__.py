"""Writes a file again without one patient. A module for each format reads the old file and builds a new one."""
