"""Claims of introductory deep learning, shown by experiment. The functions return data."""
