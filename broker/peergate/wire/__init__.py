"""What crosses the network: structs, subjects and the catalog of operations."""
