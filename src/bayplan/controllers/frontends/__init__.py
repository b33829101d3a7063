"""The front ends beside Kueue's, each of which takes another scheduler's objects and pods."""
