"""What the bandwidth-bound templates share: axis orders, a cost model and reduction loops."""
