"""How far a posterior is from a reference, and the verdict on that."""
