"""`python -m bridge_lab.generate` rewrites the committed files that are derived from the code."""
