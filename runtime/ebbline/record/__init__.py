"""What a server was asked and answered: `recorder` writes it to `files`, which `replay` checks."""
