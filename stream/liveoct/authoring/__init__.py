"""`liveoct plugins`: listing plugins, starting a package, and checking one."""
