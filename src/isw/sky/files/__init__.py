"""Maps and catalogues in files."""
