"""Why a job waits, and the queues as people see them. Nothing here changes a decision."""
