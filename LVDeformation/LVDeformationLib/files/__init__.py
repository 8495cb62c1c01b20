"""Readers, writers, the report and the command line."""
