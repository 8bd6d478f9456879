"""Training the shipped models, and measuring them."""
