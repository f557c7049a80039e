"""A tracer of matter, the power and bias that its map shows, and the ISW field that it predicts."""
