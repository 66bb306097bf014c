"""Whether a scanner is ready for a case. `checks` has the function behind the command."""
