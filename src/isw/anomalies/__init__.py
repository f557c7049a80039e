"""One table of statistics, over posterior samples or filled skies."""
