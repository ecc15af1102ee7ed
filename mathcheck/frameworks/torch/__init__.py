"""PyTorch: its adapter, its modules, and the modes that widen and trace its code."""
