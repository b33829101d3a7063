"""Admission and conversion webhooks, served from a thread of their own."""
