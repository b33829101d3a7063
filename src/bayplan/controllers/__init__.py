"""What a job goes through, and the API writes that each step calls for."""
