"""Other toolkits' commands, as thin mappings onto our options."""
