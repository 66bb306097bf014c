"""The sources that come with liveoct."""
