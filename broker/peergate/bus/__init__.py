"""Transport and credentials. The only package that uses NATS."""
