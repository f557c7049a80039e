"""Harmonics on a cut sky: the masked operator, footprints, weights and mode coupling."""
