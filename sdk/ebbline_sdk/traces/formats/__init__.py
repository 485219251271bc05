"""The files that hold a table. Each named format is a module with a small adapter, listed in `dispatch`."""
