"""What `liveoct demo` runs, as the arguments of `liveoct.run`."""

DEMO = {"source": "simulator", "pipeline": "brain", "settings": {"source.scene": "surgery", "source.repeats": 2}}
