"""Runs the spider's code on pages, and records what it gives."""
