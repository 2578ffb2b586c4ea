"""Back ends: the operations that a model is made of, on one kind of device."""
