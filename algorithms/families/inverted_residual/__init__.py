"""The inverted-residual block as one depth-first kernel."""
