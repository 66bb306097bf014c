"""From a lab's labelled scans to a validated model. `api` has the functions behind the commands."""
