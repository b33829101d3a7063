"""How new work is sent to a queue and to this scheduler. The webhooks and the simulator both run this."""
