"""Planning in time: reservations, backfill and forecasts."""
