"""The keys of what belongs to a job, but is scheduled apart from it."""

# After a job's key: the keys of what it grows by, of the pods that it gives up, and of nodes cleared to repair it.
GROWTH, PART, REPAIR = "+", "+-", "+!"
NEW_PLACE = "+>"  # and that of the quota and nodes that are held for it while it moves


def job_key(key: str) -> str:
    return key.partition(GROWTH)[0]
