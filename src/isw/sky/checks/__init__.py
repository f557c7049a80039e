"""Physical checks of maps and masks."""
