"""Runs Cullet and its peers side by side and reports the ratios."""
