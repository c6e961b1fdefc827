"""Measure what each way of de-identifying hides and keeps, and repeat Akhtar's thesis (2022)."""
