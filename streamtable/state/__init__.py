"""What operators remember, and how that is stored."""
