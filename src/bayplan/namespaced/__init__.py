"""The commands of a user whose rights end at a namespace. They read what the scheduler stored, and decide nothing."""
