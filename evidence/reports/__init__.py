"""Works out a report from records, and writes it as Markdown. Nothing here reads a store."""
