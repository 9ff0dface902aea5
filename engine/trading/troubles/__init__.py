"""The troubles that hold now. They are worked out whenever they are asked for, and never stored.

Most are read from the engine's state (`read.py`), so those of stored state are there at once after a restart. The rest
are known only to the check or the task that meets them, and hold from its alert until the cause has gone (`raised.py`).
`records/trouble_kinds.py` has their words and severities.
"""
