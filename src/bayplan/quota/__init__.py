"""The tree of cohorts and queues: quota, borrowing, fair sharing, flavor assignment and preemption for quota."""
