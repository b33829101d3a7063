"""Fakes of the operators of the job kinds with CRDs. They make what the real ones make, in the same order."""
