"""What an estimator tells of its fit: coefficients, checks, summaries and exports."""
