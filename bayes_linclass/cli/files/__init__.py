"""Reading data files as people save them, and writing predictions."""
