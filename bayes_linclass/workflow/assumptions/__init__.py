"""Whether a model's assumptions suit its rows, and how much its prior matters."""
