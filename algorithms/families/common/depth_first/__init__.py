"""What the depth-first templates share: packing, microkernels and a cost model."""
