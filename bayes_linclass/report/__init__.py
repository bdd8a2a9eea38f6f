"""Results as text, as notebook output and as a page."""
