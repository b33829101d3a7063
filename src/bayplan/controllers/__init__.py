"""Controllers: they turn observed objects into calls on the engine, and its decisions into API writes."""
