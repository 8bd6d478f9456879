"""The methods that Zeng et al. compare with, reconstructed: the paper only names them."""
