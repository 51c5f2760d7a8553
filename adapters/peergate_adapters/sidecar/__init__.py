"""The one process that decides for a runtime. It holds the credential, the connection and the state of each turn."""
