"""The phases of a running engine, and the tasks that carry facts in and effects out."""
