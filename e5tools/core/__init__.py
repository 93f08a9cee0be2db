"""What every other package uses: errors, reading and writing files, standings, verdicts and safe text."""
