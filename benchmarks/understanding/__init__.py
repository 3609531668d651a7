"""How well reflection understands talk: which facts it finds, which it gets wrong, and which it retires."""
