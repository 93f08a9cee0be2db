"""The E5 manifest: bytes in, a frozen `Program` out."""
