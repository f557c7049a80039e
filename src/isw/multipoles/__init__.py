"""The posterior of the low multipoles, and its chains (Slosar & Seljak 2004)."""
