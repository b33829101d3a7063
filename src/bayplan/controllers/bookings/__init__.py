"""`Reservation` objects: choosing their nodes, clearing those at the start, and keeping their statuses."""
