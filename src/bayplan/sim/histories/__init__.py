"""What happened to each job of a simulation, and how that is read from each sort of object."""
