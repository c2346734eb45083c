"""Classifiers and detectors, built on the densities."""
