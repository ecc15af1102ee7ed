"""The command line. Each command imports what it needs when it runs, so that start-up is quick."""

import click


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mathcheck")
def main() -> None:
    """Verify the numerics of neural networks.

    Exit status: 0 right, 1 wrong, 2 could not check.
    """
