"""Files, bundles and corpora on disk."""
