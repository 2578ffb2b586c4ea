"""Commands: parse, call, format."""
