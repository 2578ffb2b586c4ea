"""Measuring systems on test sets."""
