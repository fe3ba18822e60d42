"""Cuts a job into tiles, runs them, and stores or reduces the results."""
