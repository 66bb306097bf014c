"""From mirror measurements to a system file. `api` has the function behind the command."""
