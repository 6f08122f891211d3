"""What every layer shares: types, fractions, messages, threads and kernels."""
