"""Measured spectra, with their windows and covariance."""
