"""The SetFeat paper's networks."""
