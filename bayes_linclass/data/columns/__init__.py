"""What a fitted model's columns mean to a user: their kinds, labels and names."""
