"""Hypothesis settings that give the same examples on every run and machine."""

from hypothesis import HealthCheck, settings

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
