"""The one reader of tables: n(z), bias, spectra and catalogues, in text, FITS, Parquet and VOTable."""
