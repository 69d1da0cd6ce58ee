"""Moments in time, from linear equations that close."""
