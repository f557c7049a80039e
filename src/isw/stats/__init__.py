"""Tests of significance that know nothing of the sky."""
