"""YuniKorn's applications and queues, as facts for the engine."""
