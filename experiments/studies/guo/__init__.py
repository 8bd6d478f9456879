"""Guo and Sankarasrinivasan (2021): effective patches, a CNN and a vote."""
