"""MIL, the language of Core ML's programs: its text, its protobuf form and its weight files."""
