"""A queued job's states and timers, and the writes that each calls for."""
