"""What every other package uses: errors, files, archives, outputs, standings, verdicts and safe text."""
