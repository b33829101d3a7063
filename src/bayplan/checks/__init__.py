"""The admission check controllers that ship with bayplan. They speak to the scheduler only through API objects."""
