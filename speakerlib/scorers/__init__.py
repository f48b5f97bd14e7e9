"""The scoring interface, and the built-in back ends."""
