"""Pure functions that send an event to a run and add the evidence for it. None does I/O."""
