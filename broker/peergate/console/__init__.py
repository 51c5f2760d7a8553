"""The web console, with the metrics and notifications that share its set-up."""
