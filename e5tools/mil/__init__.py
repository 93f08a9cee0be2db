"""MIL text, the compiler's input, and its weight files."""
