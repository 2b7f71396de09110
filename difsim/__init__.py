"""Monte Carlo studies of differential item functioning."""
