"""The two sandboxes for untrusted code. Such code is never run outside them."""
