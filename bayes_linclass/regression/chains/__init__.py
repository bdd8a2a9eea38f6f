"""Many short Hamiltonian chains side by side (Bishop 11.5). Arrays have the chains last."""
