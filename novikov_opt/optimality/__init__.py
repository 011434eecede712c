"""The bounds, repairs and rays of a `Composite`, and the certificate that they make. Nothing here solves."""
