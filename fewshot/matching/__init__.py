"""The set metrics, batched and differentiable."""
