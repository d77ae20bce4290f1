"""The report: one page, with its tables and figures as files beside it. Imports no torch."""
