"""Every rule, as synchronous code with no I/O and no clock."""
