"""The commands, one to a module. Each declares a `COMMAND`, and imports late, so that help is quick."""
