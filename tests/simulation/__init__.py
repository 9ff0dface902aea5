"""Runs the real engine against the simulated venue, under faults that a seed decides.

`plan` draws the faults, crashes and limits. `run` starts the engine on a `machine`, where `strategies` trade while
`fault_injector` makes things go wrong. `invariants` checks what must hold at every instant. Then the faults stop, and
`audit` waits for the store to agree with the venue. `coverage` counts the faults and recovery paths that were reached.

Seeds with operations add `operations_strategy`, `quoting_strategy` and `chain_faults`. `operation_checks` and
`operation_audit` judge them.

All randomness comes from `Plan.rng` and all time from Trio's mock clock, so a seed always gives the same run.
docs/guarantees.md lists the invariants.
"""
