"""Keeping an admitted gang's allocations valid, and handing them to its pods."""
