"""What the identifier is trained on and tried on."""
