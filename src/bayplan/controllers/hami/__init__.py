"""The scheduler's side of HAMi's bind protocol."""
