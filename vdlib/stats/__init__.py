"""Metrics, thresholds, bootstrap and ANOVA over tables of predictions. Imports no torch."""
