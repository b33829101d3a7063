"""bayplan beside a running Kueue, as the controller of one AdmissionCheck. docs/beside-kueue.md describes it."""
