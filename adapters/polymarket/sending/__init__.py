"""Signs and sends the wallet's transactions, and finds out from the chain what became of them.

`scheme` says what each type of wallet must supply, and `eoa`, `deposit`, `safe` and `proxy` supply it. `sender` signs
and sends through any of them, and `fate` gathers the proof.
"""
