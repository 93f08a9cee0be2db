"""The `e5dump` command: one module a command. Only this package prints or exits."""
