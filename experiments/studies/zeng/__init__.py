"""Zeng et al. (2016): pixel pairs and SRKDA, and their rivals, which the paper only names."""
