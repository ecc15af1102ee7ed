"""Imitations of public bug reports. They share no code with the projects that they cite."""
