"""How commands are declared, found, parsed and run."""
