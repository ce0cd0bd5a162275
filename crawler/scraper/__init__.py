"""Runs the spider's start() and callbacks, and collects what they give."""
