"""HAMi's annotations and resources, as of its release 2.10."""
