"""The rules for users' files: how text is read, and how outputs are kept from replacing anything."""
