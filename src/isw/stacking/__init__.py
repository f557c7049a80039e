"""The CMB stacked on voids, superclusters or any other objects."""
