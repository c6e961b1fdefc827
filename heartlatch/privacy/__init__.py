"""Selective de-identification: an ECG's rhythm and findings, drawn with beats that are nobody's."""
