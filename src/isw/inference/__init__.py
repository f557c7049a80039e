"""From bandpowers to cosmology: a fast theory, the likelihood, and fits."""
