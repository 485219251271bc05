# The module is compiled as it stands: its classes are dataclasses, which take no C types.
