"""What "right" means: inputs, error bounds, laws and known causes. Nothing here reads or prints."""
