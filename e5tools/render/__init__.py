"""Text, JSON and HTML from the typed results of the layers below."""
