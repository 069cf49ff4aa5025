"""The two layers of an MLP as one depth-first kernel."""
