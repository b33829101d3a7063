"""The scheduler. Other packages import only `engine` (the door), `events`, `decisions` and `view`."""
