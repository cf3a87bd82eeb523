"""Monte Carlo on emcee: moves, annealing and error estimates."""
