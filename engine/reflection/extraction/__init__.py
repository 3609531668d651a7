"""Has a model read messages, checks what it notes against them, and stores that."""
