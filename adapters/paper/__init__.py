"""The paper venue, behind the same ports as a real one."""
