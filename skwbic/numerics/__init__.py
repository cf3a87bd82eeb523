"""Arrays, bases, quadrature and distributions: nothing about models."""
