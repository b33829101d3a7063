"""`python -m bayplan`, which is the `bayplan` command."""

from bayplan.cli.main import main

if __name__ == "__main__":
    main(name="bayplan")
