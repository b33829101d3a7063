"""Shares of NVIDIA cards through HAMi's device plugin."""
